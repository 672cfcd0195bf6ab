"""What reading pages costs the box: time, memory, and the delay of its other requests.

    python -m benchmarks.web [--pages 50] [--folder DIR]

The pages are made up, or are the HTML and PDF files in DIR. The largest page that the box takes
comes last.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from agentbox.api.system import GetLiveness
from agentbox.api.web import WebFetch
from agentbox.web.fetch import MAX_PAGE_BYTES
from benchmarks.common import fresh_box
from tests.support.http_server import serving


def made_up(number, size):
    text = "The tide comes in twice a day. " * 15
    paragraph = f'<p>{text}<a href="/{number}/{{}}">More</a></p>'
    return "".join(map(paragraph.format, range(size // (len(paragraph) + 8)))).encode()


def longest_wait(box, work):
    """Of another client, in milliseconds, while the work is done."""
    waits = [0]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(work)
        while not running.done():
            started = time.perf_counter()
            box.call(GetLiveness())
            waits.append(time.perf_counter() - started)
            time.sleep(0.005)
        running.result()
    return round(max(waits) * 1000, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=50)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    if options.folder:
        files = sorted(f for f in options.folder.iterdir() if f.suffix in (".html", ".pdf"))
        pages = [file.read_bytes() for file in files[: options.pages]]
    else:
        pages = [made_up(number, 100_000) for number in range(options.pages)]
    pages.append(made_up(0, MAX_PAGE_BYTES))

    def respond(request):
        return 200, pages[int(request.path[1:])], {"Content-Type": "text/html"}

    config = '[agents.assistant]\nnetwork = ["127.0.0.1"]\n'
    with serving(respond) as site, fresh_box(config) as box:
        process = psutil.Process(box.process.pid)
        agent = box.agent()

        def fetch(number):
            started = time.perf_counter()
            box.call(WebFetch(f"{site.url}/{number}"), agent)
            return (time.perf_counter() - started) * 1000

        def megabytes():
            return round(process.memory_info().rss / 1e6)

        figures = {"box_mb_before": megabytes(), "first_page_ms": round(fetch(0))}
        used = sum(process.cpu_times()[:2])
        times = [fetch(number) for number in range(len(pages) - 1)]
        used = sum(process.cpu_times()[:2]) - used
        figures["page_ms"] = round(statistics.median(times), 1)
        figures["box_cpu_ms_a_page"] = round(used * 1000 / len(times), 1)
        figures["box_mb_after"] = megabytes()
        figures["longest_wait_ms"] = longest_wait(box, lambda: fetch(len(pages) - 1))
        figures["box_mb_after_largest"] = megabytes()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
