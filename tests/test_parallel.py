"""Work that is shared among cores gives what one core gives, in order, and ends when its caller does."""

import threading
import time

import pytest
import torch

from sonoprism.background import LEAD, ahead
from sonoprism.devices import thread_count, using_threads
from sonoprism.parallel import MOST_WORKERS, in_order


@pytest.mark.parametrize("threads", [2, 64])
def test_results_come_in_order_and_few_items_are_read_ahead(threads):
    read = []
    items = (read.append(number) or number for number in range(60))
    for number in in_order(lambda n: time.sleep(0.002 * (n % 3)) or n, items, threads):
        assert number == read[number] and len(read) - number <= 2 * min(threads, MOST_WORKERS) + 1
    assert number == 59


def test_a_worker_keeps_to_its_share_whatever_its_work_asks_for():
    def work(_):
        with using_threads(2):
            inner = set(in_order(lambda _: threading.current_thread(), range(5), 2))
            return thread_count(2), torch.get_num_threads(), inner == {threading.current_thread()}

    assert set(in_order(work, range(4), 2)) == {(1, 1, True)}


def test_ahead_reads_a_little_on_another_thread_and_passes_on_its_errors():
    makers = []

    def items():
        for number in range(20):
            makers.append(threading.current_thread())
            yield number
        raise KeyError

    taken = []
    with pytest.raises(KeyError):
        for number in ahead(items(), 2):
            taken.append(number)
            assert len(makers) <= len(taken) + LEAD
    assert taken == list(range(20)) and threading.current_thread() not in makers
