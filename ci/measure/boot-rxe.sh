#!/bin/bash
# Boot a throw-away Linux guest with Soft-RoCE (rdma_rxe), run one shell command in it,
# print the command's output and exit with its status (125: the guest gave no status).
#
#   boot-rxe.sh 'ibv_devinfo -v'
#   boot-rxe.sh --fetch    only fetch the kernel
#
# Debian 12 packages: qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 ibverbs-providers,
# plus whatever the command uses: the guest sees this machine's /usr, read-only, over 9p.
# The kernel is fetched with `apt-get download` and unpacked, never installed. TCG only, no slirp.
#
#   SHARE=dir   mounted read-write at /share, the command's cwd (default: the current directory)
#   TAP=name    unset: no NIC; rxe0 (veth0, 192.0.2.1, 2001:db8::1) <-> rxe1 (veth1, .2, ::2)
#               set:   rxe0 (eth0, 192.0.2.1, 2001:db8::1) on this existing tap; run the script
#                      inside a network namespace of your own
#   KPKG=pkg  CACHE=dir  SMP=1  MEM=1024  TIMEOUT=300  CONSOLE=file (keep the kernel log)
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: $0 'command'" >&2; exit 2; }
CACHE=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rxe-guest}
SHARE=$(realpath "${SHARE:-.}")
PATH=$PATH:/usr/sbin
mkdir -p "$CACHE"
if [ ! -d "$CACHE/k" ]; then
    KPKG=${KPKG:-$({ apt-cache depends linux-image-6.12-amd64 || apt-cache depends linux-image-amd64; } 2>/dev/null |
        awk '/Depends: linux-image/ { print $2 }')}
    (cd "$CACHE" && apt-get download "$KPKG" && dpkg -x "$KPKG"_*.deb k.tmp && mv k.tmp k) >&2
fi
KVER=$(ls "$CACHE/k/lib/modules")
[ -f "$CACHE/k/lib/modules/$KVER/modules.dep" ] || depmod -b "$CACHE/k" "$KVER"
[ "$1" != --fetch ] || exit 0

T=$(mktemp -d); trap 'rm -rf "$T"' EXIT
R=$T/root
mkdir -p "$R"/{boot,mod,usr,etc,proc,sys,dev,tmp,run,share,job} "$T/job"
for d in bin sbin lib lib64; do ln -s usr/$d "$R/$d"; done
cp /bin/busybox "$R/boot/"
cp -a /etc/{libibverbs.d,ld.so.cache,alternatives} "$R/etc/"
echo 'root:x:0:0::/tmp:/bin/sh' >"$R/etc/passwd"; echo 'root:x:0:' >"$R/etc/group"
# crc32_generic is not a listed dependency: rxe asks the crypto API for "crc32" at `rdma link add`.
modprobe -d "$CACHE/k" -S "$KVER" -a --show-depends \
    9p 9pnet_virtio virtio_pci virtio_net veth sch_netem sch_ingress cls_u32 act_gact crc32_generic rdma_rxe rdma_ucm |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r m; do
        n=$(basename "${m%.xz}")
        case $m in *.xz) xz -dc "$m" ;; *) cat "$m" ;; esac >"$R/mod/$n"
        echo "$n" >>"$R/mod/order"
    done
printf '%s\n' "$*" >"$T/job/cmd"

cat >"$R/init" <<'INIT'
#!/boot/busybox sh
export PATH=/usr/sbin:/usr/bin HOME=/tmp
B=/boot/busybox
trap '$B sync; $B poweroff -f' EXIT
set -e
$B mount -t proc proc /proc; $B mount -t sysfs sys /sys; $B mount -t devtmpfs dev /dev
$B mkdir /dev/shm; $B mount -t tmpfs shm /dev/shm; $B ln -s /proc/self/fd /dev/fd
for m in $($B cat /mod/order); do $B insmod /mod/$m; done
o=trans=virtio,version=9p2000.L,msize=512000
$B mount -t 9p -o $o,ro,cache=loose usr /usr
$B mount -t 9p -o $o share /share
$B mount -t 9p -o $o job /job
ip=/usr/bin/ip      # full path: busybox sh would prefer its own applet
c=/proc/sys/net
echo 0 >$c/ipv6/conf/default/accept_dad
$ip link set lo up
up() {  # netdev, host number, rxe device
    echo 0 >$c/ipv6/conf/$1/accept_dad
    echo 1 >$c/ipv4/conf/$1/accept_local
    $ip -batch - <<E
link set $1 address 02:00:00:00:00:0$2 up
addr add 192.0.2.$2/24 dev $1
addr add 2001:db8::$2/64 dev $1 nodad
E
    /usr/bin/rdma link add $3 type rxe netdev $1
}
if [ -e /sys/class/net/eth0 ]; then
    up eth0 1 rxe0
else
    # Both ends stay in the initial namespace. Locally generated packets (iif lo) are routed
    # out of the *other* end, ahead of the local table, so that they really cross the veth.
    # The oif rules are for the CM's reverse-route check: without them IPv6 connects are rejected.
    $ip link add veth0 type veth peer name veth1
    up veth0 1 rxe0; up veth1 2 rxe1
    for f in "-4 192.0.2." "-6 2001:db8::"; do
        set -- $f
        $ip $1 -batch - <<E
rule add pref 100 lookup local
rule del pref 0
route add ${2}2 dev veth0 table 11
route add ${2}1 dev veth1 table 12
rule add pref 11 iif lo from ${2}1 to ${2}2 lookup 11
rule add pref 12 iif lo from ${2}2 to ${2}1 lookup 12
rule add pref 13 oif veth0 from ${2}1 to ${2}2 lookup 11
rule add pref 14 oif veth1 from ${2}2 to ${2}1 lookup 12
neigh add ${2}2 lladdr 02:00:00:00:00:02 dev veth0
neigh add ${2}1 lladdr 02:00:00:00:00:01 dev veth1
E
    done
fi
ulimit -l unlimited
cd /share
set +e
/usr/bin/bash /job/cmd >/job/out 2>&1 </dev/null
echo $? >/job/rc
INIT
chmod +x "$R/init"
(cd "$R" && find . | cpio -o -H newc --quiet) >"$T/initrd"

net=(-nic none)
[ -z "${TAP:-}" ] || net+=(-netdev "tap,id=n,ifname=$TAP,script=no,downscript=no" -device "virtio-net-pci,netdev=n,romfile=")
CONSOLE=${CONSOLE:-$T/console}
# Without tsc=reliable, a busy host makes the guest change to a clock that is very slow to read.
timeout --foreground "${TIMEOUT:-300}" qemu-system-x86_64 -accel tcg -smp "${SMP:-1}" -m "${MEM:-1024}" \
    -nodefaults -display none -no-reboot -serial "file:$CONSOLE" "${net[@]}" \
    -kernel "$CACHE/k/boot/vmlinuz-$KVER" -initrd "$T/initrd" \
    -append 'console=ttyS0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests tsc=reliable' \
    -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on \
    -virtfs "local,path=$SHARE,mount_tag=share,security_model=none" \
    -virtfs "local,path=$T/job,mount_tag=job,security_model=none" </dev/null || true
cat "$T/job/out" 2>/dev/null || true
[ -s "$T/job/rc" ] || { echo "boot-rxe: no exit status from the guest; console:" >&2; tail -40 "$CONSOLE" >&2; exit 125; }
exit "$(cat "$T/job/rc")"
