#!/bin/bash
# vm.sh COMMAND...: runs COMMAND on the first of some emulated guests that have Soft-RoCE.
# Its output and exit status come back; 124 is a timeout, and 125 a guest that died.
#
# Guests see this machine's files read-only, and the current folder writable. They are joined by
# unix sockets and have no route out. Guest i is host "ni"; its rail r is the device rxer on the
# interface railr, at 10.0.r.(i+1). Settings come from the environment:
#   NODES=1 NICS=1 SMP=2 MEM=2048 (MiB) TIMEOUT=300 (s)
#   BOOT_TIMEOUT=90 (s) RETRIES=2   guests that are not up by then are started again
#   SHAPE=gpu     two sockets and four PCIe switches, each with a NIC and a GPU stand-in
#   PRIVATE=1     only n0 sees the current folder, as on a cluster with no shared file system
#   CLOCK=counted time follows the instruction count, so rates repeat (one guest, one core)
#   LOG=DIR       keeps the guests' consoles
#
#   NODES=2 SMP=1 lab/vm.sh mpirun -H n0,n1 build/bin/railmap-probe pairs
#   SHAPE=gpu lab/vm.sh sh -c 'fake-gpus; build/bin/railmap show'
#
# In a guest, `on HOST COMMAND` reaches another, and `qp-count` gives the kernel's count of QPs.
# Soft-RoCE differs from a NIC in ways that the code allows for. It retries for ever, counts packets
# and not bytes, accepts any LID, has no thread domains or dma-buf, and has no PCI parent in sysfs.
set -u
lab=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=lab/common.sh
. "$lab/common.sh"
"$lab/setup.sh" || exit

: "${NODES:=1}" "${NICS:=1}" "${SMP:=2}" "${MEM:=2048}" "${TIMEOUT:=300}" "${SHAPE:=flat}"
: "${BOOT_TIMEOUT:=90}" "${RETRIES:=2}"
[[ $SHAPE == gpu ]] && NICS=4
project=$(dirname "$lab")
control=$(mktemp -d)
guests=()

stop_guests() {
    kill "${guests[@]}" 2> /dev/null
    wait
    [[ -z ${LOG:-} ]] || cp "$control"/*.log "$LOG"
    rm -rf "$control"
}

# The functions below add to `qemu`, one guest's arguments.
share() {
    qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}"
        -device "virtio-9p-pci,fsdev=$1,mount_tag=$1,bus=pcie.0")
}

add_sockets_and_switches() {
    local s r chassis
    qemu+=(-smp "4,sockets=2,cores=2")
    for s in 0 1; do
        qemu+=(-object "memory-backend-ram,id=m$s,size=$((MEM / 2))M"
            -numa "node,nodeid=$s,memdev=m$s,cpus=$((2 * s))-$((2 * s + 1))"
            -device "pxb-pcie,id=pxb$s,bus_nr=$((64 + 64 * s)),numa_node=$s,bus=pcie.0")
    done
    qemu+=(-numa "dist,src=0,dst=1,val=21")
    for r in 0 1 2 3; do
        chassis=chassis=$((r + 1))
        qemu+=(-device "pcie-root-port,id=rp$r,bus=pxb$((r / 2)),$chassis,slot=0,x-speed=16,x-width=16"
            -device "x3130-upstream,id=up$r,bus=rp$r"
            -device "xio3130-downstream,id=nic$r,bus=up$r,$chassis,slot=1"
            -device "xio3130-downstream,id=gpu$r,bus=up$r,$chassis,slot=2"
            -device "pci-testdev,bus=gpu$r")
    done
}

# Each rail is a hub inside the first guest's QEMU.
add_rail() {
    local node=$1 rail=$2 bus=pcie.0 link=netdev=r$2, socket=addr.type=unix,addr.path=$control/s$2 p
    [[ $SHAPE == gpu ]] && bus=nic$rail
    if ((NODES == 1)); then
        link= # a hub with one port never drains, while a NIC with no peer just drops
    elif ((node == 0)); then
        qemu+=(-netdev "hubport,id=r$rail,hubid=$rail")
        for ((p = 1; p < NODES; p++)); do
            qemu+=(-netdev "stream,id=s$rail-$p,server=on,$socket-$p"
                -netdev "hubport,id=h$rail-$p,hubid=$rail,netdev=s$rail-$p")
        done
    else
        for _ in {1..600}; do
            [[ -S $control/s$rail-$node ]] && break
            sleep 0.05
        done
        qemu+=(-netdev "stream,id=r$rail,server=off,$socket-$node")
    fi
    qemu+=(-device "virtio-net-pci,${link}bus=$bus,romfile=,rx_queue_size=1024,mac=$(
        printf 52:54:00:00:%02x:%02x "$node" "$rail")")
}

start_guest() {
    local node=$1 rail
    local qemu=(-M "q35,sata=off,smbus=off,i8042=off" -cpu Nehalem -m "$MEM" -nodefaults
        -display none -no-reboot -kernel "$cache/kernel/vmlinux" -initrd "$initrd"
        -serial "file:$control/n$node.log")
    local boot="console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable no_timer_check"
    if [[ ${CLOCK:-} == counted ]]; then
        SMP=1
        qemu+=(-accel "tcg,thread=single" -icount "shift=0,sleep=off")
    else
        qemu+=(-accel "tcg,thread=multi")
        # On a busy machine a guest misjudges its clock's rate, which is half of the host's BogoMIPS.
        boot+=$(awk '/^bogomips/ {printf " tsc_early_khz=%d", $3 * 500; exit}' /proc/cpuinfo)
    fi
    qemu+=(-append "$boot NODE=$node")
    ((node == 0)) && qemu+=(-chardev "stdio,id=out,signal=off" -serial chardev:out)
    share root / readonly=on
    share project "$project" readonly=on
    share kernel "$cache/kernel" readonly=on
    share control "$control"
    share work "$PWD"
    if [[ $SHAPE == gpu ]]; then add_sockets_and_switches; else qemu+=(-smp "$SMP"); fi
    for ((rail = 0; rail < NICS; rail++)); do add_rail "$node" "$rail"; done
    timeout -k 5 "$TIMEOUT" qemu-system-x86_64 "${qemu[@]}" < /dev/null 2> "$control/qemu$node.log" &
    guests+=($!)
}

trap stop_guests EXIT
trap 'exit 130' INT TERM
printf "%s='%s'\n" WORK "${PWD//\'/\'\\\'\'}" PROJECT "${project//\'/\'\\\'\'}" NODES "$NODES" \
    NICS "$NICS" PRIVATE "${PRIVATE:-0}" > "$control/env"
printf '%q ' "$@" > "$control/command"
started_s=$SECONDS
for ((n = 0; n < NODES; n++)); do start_guest "$n"; done

# The kernel sometimes hangs as its interfaces come up. The command has not begun by then.
booting=0
while ((booting < NODES)) && kill -0 "${guests[booting]}" 2> /dev/null; do
    if [[ -e $control/up$booting ]]; then
        ((++booting))
    elif ((SECONDS - started_s >= BOOT_TIMEOUT && RETRIES > 0)); then
        echo "vm.sh: n$booting did not boot within $BOOT_TIMEOUT s, so the guests start again" >&2
        stop_guests
        RETRIES=$((RETRIES - 1)) exec "$0" "$@"
    else
        sleep 0.2
    fi
done
wait "${guests[0]}"
status=$?
[[ -s $control/status ]] && exit "$(< "$control/status")"
tail -n 25 "$control"/*.log >&2
exit $((status == 124 ? 124 : 125))
