import re

from helpers import run_python


def test_demo_offloads_the_model_and_reads_the_digits():
    output = run_python("from demo.digits import main; main()").stdout

    right, total = map(int, re.search(r"Accuracy: (\d+) of (\d+)", output).groups())
    assert total == 360
    assert right >= 0.95 * total
    assert "100% of multiply-accumulates offloaded" in output
    assert "region 0" in output
    assert re.search(r"[\d.]+ ms offloaded, [\d.]+ ms on the fallback", output)
