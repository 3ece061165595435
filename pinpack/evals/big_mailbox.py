"""Peak memory while a large mailbox is ingested: `python -m pinpack.evals.big_mailbox 50 500`. Needs Linux."""

import argparse
import multiprocessing
import random
import re
import string
import tempfile
import time
from base64 import encodebytes
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import pinpack

_THREAD_LENGTH = 4
_MAILS_PER_PICTURE = 10
_LINES_PER_MAIL = 10
_WORDS_PER_LINE = 12
_VOCABULARY = 5000
_SENDERS = 50


def write_mailbox(path: Path, megabytes: int, picture_bytes: int) -> None:
    """Write threads in which each reply quotes its parent. As in real mailboxes, attachments are most of the bytes."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 8))) for _ in range(_VOCABULARY)]
    number = 0
    previous_lines: list[str] = []
    with path.open("w") as out:
        while out.tell() < megabytes * 1_000_000:
            lines = [" ".join(chance.choices(words, k=_WORDS_PER_LINE)) + "." for _ in range(_LINES_PER_MAIL)]
            is_reply = number % _THREAD_LENGTH > 0
            _write_headers(out, number, is_reply)
            out.writelines(f"{line}\n" for line in lines)
            if is_reply:
                out.writelines(f"> {line}\n" for line in previous_lines)
            if picture_bytes and number % _MAILS_PER_PICTURE == 0:
                out.write("--cut\nContent-Type: image/jpeg; name=photo.jpg\nContent-Transfer-Encoding: base64\n\n")
                out.write(encodebytes(chance.randbytes(picture_bytes)).decode())
            out.write("--cut--\n\n")
            number += 1
            previous_lines = lines


def _write_headers(out: TextIO, number: int, is_reply: bool) -> None:
    out.write("From ann@example.org Wed May  1 12:00:00 2024\n")
    out.write(f"From: person{number % _SENDERS}@example.org\n")
    out.write(f"Subject: Topic {number // _THREAD_LENGTH}\n")
    out.write(f"Message-ID: <{number}@example.org>\n")
    if is_reply:
        out.write(f"In-Reply-To: <{number - 1}@example.org>\n")
    out.write("Content-Type: multipart/mixed; boundary=cut\n\n--cut\n\n")


def _peak_megabytes(process: str) -> int:
    status = Path("/proc", process, "status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 // 1_000_000


def _child_processes() -> list[str]:
    process_ids = []
    for file in Path("/proc/self/task").glob("*/children"):
        process_ids += file.read_text().split()
    return process_ids


def measure(folder: Path, megabytes: int, picture_bytes: int) -> None:
    write_mailbox(folder / "big.mbox", megabytes, picture_bytes)
    with pinpack.open(folder / "store") as store:
        start = time.monotonic()
        report = store.ingest(folder / "big.mbox")
        seconds = time.monotonic() - start
        own = _peak_megabytes("self")
        reader = max(_peak_megabytes(child) for child in _child_processes())
    print(f"| {megabytes} MB | {report.added:,} | {len(report.failed)} | {seconds:.0f} s | {own} MB | {reader} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="+")
    parser.add_argument("--picture-bytes", type=int, default=300_000, help="of every tenth mail; 0 for text only")
    parser.add_argument("--index-apart", action="store_true", help="hold the index in a process that isn't measured")
    options = parser.parse_args()
    print("| Mailbox | Mails | Failed | Time | Peak RSS | Peak RSS of the reader |")
    print("|---|---|---|---|---|---|", flush=True)
    for megabytes in options.megabytes:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if options.index_apart:
                index_holder = stack.enter_context(pinpack.open(folder / "store"))
                index_holder.search("take the index")
            # A process for each size, because a peak never comes down.
            arguments = folder, megabytes, options.picture_bytes
            process = multiprocessing.get_context("spawn").Process(target=measure, args=arguments)
            process.start()
            process.join()
        if process.exitcode:
            raise SystemExit(f"The ingest of {megabytes} MB ended with status {process.exitcode}.")


if __name__ == "__main__":
    main()
