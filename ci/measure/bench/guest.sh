#!/bin/bash
# Runs in the guest: each perftest program on Linux's two rxe devices and on the engine, in turn.
# usage: guest.sh ROUNDS PROGRAM...     Leaves PROGRAM.DEVICE.ROUND.log.
set -u

# pair LOG SERVER_DEVICE CLIENT_DEVICE COMMAND...
pair() {
    local log=$1 server=$2 client=$3
    shift 3
    timeout 100 "$@" -d "$server" >"$log.server" 2>&1 &
    until [ -n "$(ss -Htln)" ] || ! kill -0 $! 2>/dev/null; do sleep 0.2; done
    timeout 100 "$@" -d "$client" 127.0.0.1 >"$log" 2>&1
    wait
}

if [ "$1" = --pair ]; then
    pair "${@:2}"
    exit
fi

tar -xf rocefuzz.tar --one-top-level=/tmp/rocefuzz
# Room for the headers lets rxe use an MTU of 4096.
ip link set veth0 mtu 4200
ip link set veth1 mtu 4200
for round in $(seq "$1"); do
    for program in "${@:2}"; do
        command=("$program" -F -x 1 -m 4096 -n 500 -u 20)
        pair "$program.linux.$round.log" rxe0 rxe1 "${command[@]}"
        /tmp/rocefuzz/bin/rocefuzz exec -- \
            bash guest.sh --pair "$program.engine.$round.log" rxe0 rxe0 "${command[@]}"
    done
done
