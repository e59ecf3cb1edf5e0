"""Measures what Plimsoll costs, beside the Vertical Pod Autoscaler if given its binaries.

Markdown tables go to stdout, with ratios as Plimsoll / upstream. Progress goes to stderr.
"""

import argparse
import functools
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import churn
import features
import incident
import largest
import policy
import scale
import scan
import writes
from binaries import ROLES, Binaries, find_binaries
from client import Json
from objects import PODS_PER_VPA
from sandbox import isolate
from standin import specimens

PARTS = {
    "scale": "memory, CPU and writes of both sets, in a real API server",
    "writes": "API writes of both recommenders with a week of history",
    "policy": "memory and writes of both recommenders, on the autoscalers of one policy",
    "features": "what each feature adds, and all of them beside upstream",
    "scan": "the queries and the time of the plugin's scan, against a real Prometheus",
    "largest": "Plimsoll's memory and CPU on large clusters, in a stand-in API server",
    "churn": "Plimsoll's memory through rollouts, leftovers and a relist, likewise",
    "incident": "how soon a failed start is rolled back and a pause holds, on a real node",
}


def main() -> None:
    args = _parse_args()
    roles = [role for role in ROLES if role in (args.component or ROLES)]
    ours = args.binaries or _build()
    folders = {"Plimsoll": ours} | ({"upstream": args.upstream} if args.upstream else {})
    sets = {name: {role: each[role] for role in roles} for name, each in folders.items()}
    recommenders = {name: each["recommender"] for name, each in folders.items()}
    plugins = [ours["recommender"].with_name("kubectl-plimsoll"), *args.plugin]
    variants = [name for name in features.VARIANTS if name in (args.variant or features.VARIANTS)]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    isolate()
    collected = functools.cache(specimens.collect)
    parts: dict[str, tuple[Callable[[], Json], Callable[[Json], str]]] = {
        "scale": (lambda: scale.run(sets, args.vpas), scale.tables),
        "writes": (lambda: writes.run(folders, args.vpas[0]), writes.tables),
        "policy": (lambda: policy.run(recommenders, args.workloads, args.replicas), policy.tables),
        "features": (
            lambda: features.run(folders, args.vpas[-1], variants, args.differ),
            features.tables,
        ),
        "scan": (lambda: scan.run(plugins), scan.tables),
        "largest": (lambda: largest.run(sets["Plimsoll"], collected(), args.pods), largest.tables),
        "churn": (lambda: churn.run(sets["Plimsoll"], collected(), args.pods[0]), churn.tables),
        "incident": (lambda: incident.run(ours["recommender"].parent), incident.tables),
    }
    print(_setting(), end="\n\n", flush=True)
    figures: Json = {}
    for name in args.part or PARTS:
        run, tables = parts[name]
        figures[name] = run()
        print(tables(figures[name]), flush=True)
        if args.json:
            args.json.write_text(json.dumps(figures, indent=1))


def _parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hack/bench.sh",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:9}{what}" for name, what in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "upstream",
        metavar="UPSTREAM_DIR",
        type=_folder,
        nargs="?",
        help="holds upstream's *recommender, *updater and *admission* executables",
    )
    add("--binaries", metavar="DIR", type=_folder, help="Plimsoll's, in place of a release build")
    add("--part", choices=PARTS, action="append", help="only this part; may be repeated")
    add("--component", choices=ROLES, action="append", help="only this one; may be repeated")
    add(
        "--vpas",
        metavar="N,N",
        type=functools.partial(_sizes, 1),
        default="100,1000",
        help="for scale, the first for writes and the last for features (default %(default)s)",
    )
    add(
        "--pods",
        metavar="N,N",
        type=functools.partial(_sizes, PODS_PER_VPA),
        default="15000,150000",
        help="for largest, and the first for churn (default %(default)s)",
    )
    add("--workloads", metavar="N", type=int, default=5000, help="for policy (default %(default)s)")
    add(
        "--replicas",
        metavar="N",
        type=int,
        default=3,
        help="of each of those (default %(default)s)",
    )
    add("--variant", choices=features.VARIANTS, action="append", help="for features, only this one")
    add("--differ", action="store_true", help="for features, no two pods of a workload are alike")
    add("--plugin", type=Path, action="append", default=[], help="for scan, another to compare")
    add("--json", metavar="FILE", type=Path, help="also write every figure there")
    return parser.parse_args()


def _folder(text: str) -> Binaries:
    try:
        return find_binaries(Path(text))
    except FileNotFoundError as error:
        raise argparse.ArgumentTypeError(error) from None


def _sizes(step: int, text: str) -> list[int]:
    if not all(
        each.isdecimal() and int(each) and int(each) % step == 0 for each in text.split(",")
    ):
        raise argparse.ArgumentTypeError(f"needs positive multiples of {step}, with commas between")
    return sorted({int(each) for each in text.split(",")})


def _build() -> Binaries:
    root = Path(__file__).parents[2]
    if subprocess.run(["cargo", "build", "--locked", "--release"], cwd=root).returncode:
        sys.exit("the build failed")
    return find_binaries(Path(os.environ["CARGO_TARGET_DIR"]) / "release")


def _setting() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kubernetes = subprocess.check_output(["kube-apiserver", "--version"], text=True).strip()
    processor = (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"
    )
    return f"{processor}, {memory:.0f} GiB, Linux {os.uname().release}, {kubernetes}."


if __name__ == "__main__":
    main()
