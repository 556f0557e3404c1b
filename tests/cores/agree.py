"""agree.py ECOTLB COUNT,... COMMAND...: `emulate` counts what `record` measures."""
import json
import subprocess
import sys

TOLERANCES = {"calls": 0.05, "pages": 0.05, "interrupts": 0.25}


def run(*arguments: str) -> str:
    return subprocess.run([sys.argv[1], *arguments], check=True, capture_output=True,
                          text=True, errors="replace").stdout


def measure(command: list[str]) -> dict[str, int]:
    run("record", "-o", "recording", "--", *command)
    totals = json.loads(run("report", "--json", "recording"))["totals"]
    return {name: totals[name] for name in TOLERANCES}


def emulate(command: list[str]) -> dict[str, int]:
    run("emulate", "--policy", "linux", "--tlb", "8192", "--json", "--output", "results.json",
        "--", *command)
    with open("results.json") as file:
        result = json.load(file)["results"][0]
    return {"calls": result["ops"], "interrupts": result["interrupts"],
            "pages": sum(call["range_pages"] for call in result["calls"].values())}


# Linux sends nothing to a thread that has no CPU at the moment, so the highest of five counts.
# But in a storm, calls are estimated from requests and can err either way, so their median counts.
recordings = [measure(sys.argv[3:]) for _ in range(5)]
emulated = emulate(sys.argv[3:])
for count in sys.argv[2].split(","):
    values = sorted(recording[count] for recording in recordings)
    measured = values[2 if count == "calls" else 4]
    print(f"{sys.argv[3]}: {count}: {measured} measured, {emulated[count]} emulated")
    assert 0 < measured and abs(emulated[count] - measured) <= TOLERANCES[count] * measured
