"""Builds the /sys, /proc and /dev of a host that does not exist, for RAILMAP_SYSROOT."""
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import BUILD

IPV4_GID = "0000:0000:0000:0000:0000:ffff:0a00:0001"
LINK_LOCAL_GID = "fe80:0000:0000:0000:0000:0000:0000:0001"


def mask(cpus: Iterable[int]) -> str:
    bits = sum(1 << cpu for cpu in cpus)
    words = range(max(bits.bit_length() - 1, 0) // 32, -1, -1)
    return ",".join(f"{bits >> 32 * word & 0xffffffff:08x}" for word in words)


class FakeHost:
    """Each NUMA node is a socket. Core c has the CPUs c and c + the number of cores."""

    def __init__(self, root: Path, nodes: int = 2, cores_per_node: int = 4,
                 memory_only_nodes: int = 0, virtual: bool = False) -> None:
        self.root = root
        self.gpu_count = self.nic_count = 0
        libraries = f"{BUILD}/tests/support/nvml:{os.getenv('LD_LIBRARY_PATH', '')}".rstrip(":")
        self.env = {"RAILMAP_SYSROOT": str(root), "HOME": str(root), "LD_LIBRARY_PATH": libraries}
        cores = nodes * cores_per_node
        self.write("sys/devices/system/cpu", online=f"0-{2 * cores - 1}")
        self.write("proc", cpuinfo="processor\t: 0\nflags\t\t: fpu" + " hypervisor" * virtual)
        self.write("dev/shm")
        for node in range(nodes + memory_only_nodes):
            own = [core for core in range(cores) if core // cores_per_node == node]
            cpus = mask(own + [core + cores for core in own])
            self.write(f"sys/devices/system/node/node{node}", cpumap=cpus)
            for core in own:
                for cpu in core, core + cores:
                    self.write(f"sys/devices/system/cpu/cpu{cpu}/topology", core_id=core,
                               physical_package_id=node, core_siblings=cpus,
                               thread_siblings=mask([core, core + cores]))

    def write(self, folder: str | Path, **files: object) -> Path:
        path = self.root / folder
        path.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (path / name).write_text(f"{text}\n")
        return path

    def link(self, name: str | Path, target: Path) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(target)

    def pci(self, address: str) -> Path:
        return (self.root / "sys/bus/pci/devices" / address).resolve()

    def add_device(self, chain: Sequence[str], class_code: str, pci_id: str, numa: int,
                   lanes: int = 16, speed: str = "32.0 GT/s PCIe") -> Path:
        """`chain` has the addresses of the bridges above the device, from the top, then its own."""
        folder = self.root / f"sys/devices/pci{chain[0][:7]}"
        for address in chain:
            folder /= address
            if folder.exists():
                continue
            self.write(folder, vendor="0x1000", device="0xc030", numa_node=numa,
                       current_link_width=16, max_link_width=16,
                       current_link_speed="32.0 GT/s PCIe", max_link_speed="32.0 GT/s PCIe",
                       **{"class": "0x060400"})
            (folder / "config").write_bytes(bytes(64))
            self.link(f"sys/bus/pci/devices/{address}", folder)
        self.write(folder, vendor=f"0x{pci_id[:4]}", device=f"0x{pci_id[5:]}",
                   current_link_width=lanes, current_link_speed=speed, **{"class": class_code})
        if len(chain) == 1:
            self.write(folder, current_link_width=0, max_link_width=255,
                       current_link_speed="Unknown", max_link_speed="Unknown")
        return folder

    def add_gpu(self, chain: Sequence[str], numa: int, pci_id: str = "10de:2330",
                model: str = "NVIDIA H100") -> None:
        """GPU n has the UUID GPU-nnnn-0. It idles, so its link is slow. Minors run downwards."""
        self.add_device(chain, "0x030200", pci_id, numa, speed="2.5 GT/s PCIe")
        minor = 99 - self.gpu_count
        self.write(f"proc/driver/nvidia/gpus/{chain[-1]}", information=(
            f"Model: \t\t {model}\nGPU UUID: \t GPU-{str(self.gpu_count) * 4}-0\n"
            f"Device Minor: \t {minor}"))
        self.write("dev", nvidiactl="", **{f"nvidia{minor}": ""})
        self.gpu_count += 1

    def add_nic(self, name: str, chain: Sequence[str], numa: int, gbps: int = 400,
                layer: str = "InfiniBand", pci_id: str = "15b3:1021", ports: int = 1) -> None:
        class_code = "0x020700" if layer == "InfiniBand" else "0x020000"
        device = self.add_device(chain, class_code, pci_id, numa)
        folder = self.write(device / "infiniband" / name, fw_ver="28.39.1002")
        self.link(folder / "device", device)
        self.link(f"sys/class/infiniband/{name}", folder)
        self.write(f"sys/class/infiniband_verbs/uverbs{self.nic_count}", ibdev=name)
        self.write("dev/infiniband", **{f"uverbs{self.nic_count}": ""})
        self.nic_count += 1
        for number in range(1, ports + 1):
            port = self.write(folder / f"ports/{number}", state="4: ACTIVE", link_layer=layer,
                              rate=f"{gbps} Gb/sec (4X)")
            self.write(device / f"net/{name}-net{number}")
            self.write(port / "gids", **{"0": LINK_LOCAL_GID})
            if layer != "InfiniBand":
                self.write(port / "gids", **{"1": IPV4_GID})
                self.write(port / "gid_attrs/types", **{"0": "RoCE v2", "1": "RoCE v2"})

    def add_function(self, name: str, card: Sequence[str], number: int, numa: int = 0,
                     gbps: int = 400) -> None:
        """A virtual function of the card at the end of this chain. It reports no link."""
        physical = self.add_device(card, "0x020700", "15b3:1021", numa)
        address = f"{card[-1][:-4]}{number // 8:02x}.{number % 8}"
        self.add_nic(name, [*card[:-1], address], numa, gbps, pci_id="15b3:101e")
        self.write(self.pci(address), current_link_width=0, max_link_width=255,
                   current_link_speed="Unknown", max_link_speed="Unknown")
        self.link(self.pci(address) / "physfn", physical)

    def hide_nic(self, name: str) -> None:
        for verbs in self.root.glob("sys/class/infiniband_verbs/uverbs*"):
            if (verbs / "ibdev").read_text().strip() == name:
                (self.root / "dev/infiniband" / verbs.name).unlink()

    def set_vpd(self, address: str, **fields: str) -> None:
        data = b"".join(f"{key}{len(text):c}{text}".encode() for key, text in fields.items())
        (self.pci(address) / "vpd").write_bytes(
            b"\x82\x03\x00NIC\x90" + len(data).to_bytes(2, "little") + data + b"\x78")

    def set_port(self, name: str, **files: object) -> None:
        self.write(f"sys/class/infiniband/{name}/ports/1", **files)

    def set_cpuset(self, cpus: str) -> None:
        self.write("proc", mounts="cgroup2 /sys/fs/cgroup cgroup2 rw 0 0")
        self.write("proc/self", cpuset="/job", cgroup="0::/job")
        self.write("sys/fs/cgroup", **{"cgroup.controllers": "cpuset"})
        self.write("sys/fs/cgroup/job", **{"cpuset.cpus.effective": cpus})

    def set_default_route(self, interface: str) -> None:
        self.write("proc/net", route="Iface Destination Gateway Flags RefCnt Use Metric Mask\n"
                                     f"{interface} 00000000 0100000A 0003 0 0 100 00000000")

    def set_nvml(self, *lines: str) -> None:
        """tests/support/nvml/nvml.c describes the lines."""
        self.write(".", nvml="\n".join(lines))


def behind_switch(bus: int, port: int) -> list[str]:
    """A root port, a switch's upstream and downstream ports, and a device on bus + 3 + port."""
    return [f"0000:{bus:02x}:00.0", f"0000:{bus + 1:02x}:00.0", f"0000:{bus + 2:02x}:{port:02x}.0",
            f"0000:{bus + 3 + port:02x}:00.0"]


def bare_metal(root: Path, pairs: int = 4, cores_per_node: int = 4) -> FakeHost:
    """Two sockets. Switch i, on bus 0x10 * (i + 1), holds GPU i and the rail mlx5_i."""
    host = FakeHost(root, cores_per_node=cores_per_node)
    for i in range(pairs):
        host.add_gpu(behind_switch(0x10 * (i + 1), 0), 2 * i // pairs)
        host.add_nic(f"mlx5_{i}", behind_switch(0x10 * (i + 1), 1), 2 * i // pairs)
    return host


def flat_vm(root: Path, gpu_domains: Sequence[int], numa_is_told: bool = True) -> FakeHost:
    """Two sockets, and each device alone in a PCI domain, as under Hyper-V."""
    host = FakeHost(root, virtual=True)
    for i, domain in enumerate(gpu_domains):
        numa = 2 * i // len(gpu_domains) if numa_is_told else 0
        host.add_gpu([f"{domain:04x}:00:00.0"], numa)
        host.add_nic(f"mlx5_ib{i}", [f"{0x101 + i:04x}:00:00.0"], numa, pci_id="15b3:101e")
    host.add_nic("mlx5_an0", ["7870:00:02.0"], 0, gbps=100, layer="Ethernet", pci_id="15b3:101a")
    return host


def grace_tray(root: Path) -> FakeHost:
    """Two Grace CPUs, each with two GPUs on a PCIe link of one lane and two rails."""
    host = FakeHost(root, memory_only_nodes=32)
    for i in range(4):
        host.add_gpu([f"001{i}:00:00.0", f"001{i}:01:00.0"], i // 2, "10de:2941", "NVIDIA GB200")
        host.write(host.pci(f"001{i}:01:00.0"), current_link_width=1)
        host.add_nic(f"mlx5_{i}", [f"000{i}:00:00.0", f"000{i}:01:00.0"], i // 2)
    host.set_nvml(*(f"001{i}:01:00.0 GPU-{i} -" + " switch" * 18 for i in range(4)))
    return host
