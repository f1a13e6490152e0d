"""A made-up host whose ports' counters a test moves between calls of `railmap doctor --state`."""
import json
from pathlib import Path

from fake_host import bare_metal
from harness import ask

COUNTER_CHECKS = ("flapping-port", "port-errors", "port-vanished")


class CountingHost:
    def __init__(self, folder: Path) -> None:
        self.fake = bare_metal(folder / "host", pairs=2)
        self.state = folder / "state.json"
        self.env = self.fake.env
        self.fake.write("proc/sys/kernel/random", boot_id="first")
        for nic in "mlx5_0", "mlx5_1":
            self.count(nic, link_downed=3, symbol_error=100, port_rcv_errors=0)

    def count(self, nic: str = "mlx5_1", **counts: int) -> None:
        self.fake.write(f"sys/class/infiniband/{nic}/ports/1/counters", **counts)

    def call(self, *flags: object) -> dict[str, tuple[str, str]]:
        """The status and message of mlx5_1's counter checks that do not pass, by their ids."""
        answer = ask("doctor", "--state", self.state, *flags, env=self.env, status=(0, 1))
        return {check["id"]: (check["status"], check["message"]) for check in answer["checks"]
                if check["id"] in COUNTER_CHECKS and check["subject"] == "mlx5_1"
                and check["status"] != "pass"}

    def statuses(self) -> dict[str, str]:
        return {name: status for name, (status, _) in self.call().items()}

    def rename(self, pattern: str) -> None:
        """Changes the state's host, for whose name {} stands."""
        state = json.loads(self.state.read_text())
        self.state.write_text(json.dumps(state | {"host": pattern.format(state["host"])}))

    def wait(self, hours: float) -> None:
        """Makes the state older."""
        state = json.loads(self.state.read_text())
        for port in state["ports"].values():
            port["time"] -= hours * 3600
            for rises in port["rises"].values():
                for rise in rises:
                    rise[0] -= hours * 3600
        self.state.write_text(json.dumps(state))
