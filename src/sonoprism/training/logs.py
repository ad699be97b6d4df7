"""A run's history, as the bytes of a table, a plot and TensorBoard's events."""

import csv
import time
from io import BytesIO, StringIO

type History = list[dict[str, float]]  # a row for each validation


def as_table(history: History) -> bytes:
    text = StringIO()
    table = csv.DictWriter(text, list({name: None for row in history for name in row}))
    table.writeheader()
    table.writerows(history)
    return text.getvalue().encode()


def as_plot(history: History) -> bytes:
    from matplotlib.figure import Figure

    figure, png = Figure(figsize=(7, 4), layout="tight"), BytesIO()
    axes = figure.subplots()
    for name in "train_loss", "valid_loss":
        axes.plot([row["step"] for row in history], [row[name] for row in history], ".-", label=name)
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    figure.savefig(png, format="png")
    return png.getvalue()


def as_events(row: dict[str, float]) -> bytes:
    """SummaryWriter writes on a thread of its own, where a full disk would end in a traceback."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in row.items()])
    now, records = time.time(), BytesIO()
    for event in (
        Event(wall_time=now, file_version="brain.Event:2"),
        Event(wall_time=now, step=int(row["step"]), summary=summary),
    ):
        RecordWriter(records).write(event.SerializeToString())
    return records.getvalue()
