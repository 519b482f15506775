import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reflexion_graph.core.parsing import literal_value, module_tree, symbol_table


def test_threads_parse_at_once_although_the_collector_switches_between_them():
    source = repr([[number] for number in range(1_000)])

    def parse(depth):
        return parse(depth - 1) if depth else (len(module_tree(source).body), len(literal_value(source)))

    def switch(phase, details):
        time.sleep(0.0001)

    thresholds = gc.get_threshold()
    gc.set_threshold(700)
    gc.callbacks.append(switch)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(parse, range(16))) == {(1, 1_000)}
    finally:
        gc.callbacks.remove(switch)
        gc.set_threshold(*thresholds)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("parse", [module_tree, literal_value, symbol_table])
def test_a_bad_escape_parses_in_a_program_that_turns_warnings_into_errors(parse):
    assert parse(r"'\d'")
