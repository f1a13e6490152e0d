"""Runs `railmap doctor` on a made-up host, and picks out its checks."""
import json
from typing import Any

from fake_host import FakeHost
from harness import run


def examine(host: FakeHost, check_id: str, **env: object) -> list[Any]:
    settings = host.env | {name: str(value) for name, value in env.items()}
    answer = json.loads(run("railmap", "doctor", "--json", env=settings, status=(0, 1)).stdout)
    assert all((check["status"] == "pass") == (not check["remedy"]) for check in answer["checks"])
    return [check for check in answer["checks"] if check["id"] == check_id]


def statuses(host: FakeHost, check_id: str, **env: object) -> dict[str | None, str]:
    return {check["subject"]: check["status"] for check in examine(host, check_id, **env)}


def problems(host: FakeHost, check_id: str) -> dict[str | None, str]:
    return {who: status for who, status in statuses(host, check_id).items() if status != "pass"}


def says(checks: list[Any], status: str, words: str) -> bool:
    if status == "pass" and any(check["status"] != "pass" for check in checks):
        return False
    return any(check["status"] == status and words in check["message"] for check in checks)
