"""Separate many recordings on Ray. Run it again after a stop, and finished files are kept.

pip install ray
python examples/ray_batch.py recordings -o tracks --workers 4

With --address it joins a cluster, whose nodes need Sonoprism, and the files at the same paths.
"""

import argparse
import os
import site
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("inputs", type=Path, nargs="+", help="files or folders")
parser.add_argument("--output", "-o", type=Path, required=True)
parser.add_argument("--workers", type=int, default=2, help="each takes one core")
parser.add_argument("--address", default="local", help="a running cluster; one is started here by default")
arguments = parser.parse_args()
own_cluster = {}
if arguments.address == "local":
    # Despite its name, this is what keeps Ray on loopback on any system. Ray reads it when it is imported.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Even with statistics off, Ray asks the clouds' metadata addresses where it runs, unless it finds this
    # file in the home folder. So it gets a home of its own, and still finds packages in the real one.
    home = TemporaryDirectory(ignore_cleanup_errors=True)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home.name, USERPROFILE=home.name)
    # It asks Google's address about any device that looks like a TPU, too.
    own_cluster = {"num_cpus": arguments.workers, "resources": {"TPU": 0}}

import ray  # noqa: E402
from ray.util import ActorPool  # noqa: E402

from sonoprism.outputs.batch import plan_batch  # noqa: E402


@ray.remote(num_cpus=1)
class Worker:
    """Loads the model once, and then takes one file after another."""

    def __init__(self, output, inputs):
        from sonoprism import Separator

        self.separator, self.output, self.inputs = Separator.load(threads=1), output, inputs

    def separate(self, item):
        from sonoprism import SonoprismError

        try:
            folder = self.output / item.folder
            outputs = self.separator.separate_file(item.path, folder, stem=item.stem, protect=self.inputs)
        except SonoprismError as error:
            return False, f"error: {error}"
        return True, f"{item.path} -> {outputs.manifest}{' (already there)' * outputs.kept}"


batch = plan_batch(path.absolute() for path in arguments.inputs)  # as the command finds and names its files
if batch.problems:
    sys.exit("\n".join(batch.problems))

ray.init(arguments.address, include_dashboard=False, **own_cluster)
pool = ActorPool([Worker.remote(arguments.output.absolute(), batch.inputs) for _ in range(arguments.workers)])
failures = 0
for worked, line in pool.map_unordered(lambda worker, item: worker.separate.remote(item), batch.items):
    print(line, file=sys.stdout if worked else sys.stderr, flush=True)
    failures += not worked
ray.shutdown()
sys.exit(bool(failures))
