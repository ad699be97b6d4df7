"""The page's tabs."""

from sonoprism.separation.enhancer import Enhancer
from sonoprism.separation.separator import Separator
from sonoprism.web.task import Task
from sonoprism.web.tasks.codec import AUDIT, EDIT
from sonoprism.web.tasks.debleed import DEBLEED
from sonoprism.web.tasks.enhance import enhance_task
from sonoprism.web.tasks.separate import separate_task
from sonoprism.web.tasks.transcribe import transcribe_task


def all_tasks(separator: Separator, enhancer: Enhancer) -> list[Task]:
    return [
        separate_task(separator),
        enhance_task(enhancer),
        DEBLEED,
        transcribe_task(separator),
        AUDIT,
        EDIT,
    ]
