#!/bin/bash
# Runs a server, and a client once the server listens. Prints both exit statuses last.
# usage: pair.sh SERVER_COMMAND CLIENT_COMMAND
set -u
limit=${PAIR_SECONDS:-120}

# A CM listener shows in the listing that each process keeps for `rocefuzz resources`.
listening() {
    local pid sockets
    sockets=$(ss -Htlnp)
    for pid in $(pgrep --pgroup "$1"); do
        [[ $sockets == *"pid=$pid,"* ]] && return
        find "/proc/$pid/fd" -lname '/memfd:rocefuzz-resources*' -exec head -n 1 {} \; 2>/dev/null |
            grep -q LISTEN && return
    done
    return 1
}

# timeout leads a process group of its own.
timeout "$limit" bash -c "$1" &
server=$!
until listening "$server" || ! kill -0 "$server" 2>/dev/null; do
    sleep 0.05
done
timeout "$limit" bash -c "$2"
client_status=$?
[ $client_status = 0 ] || kill "$server"
wait "$server"
echo "server $?, client $client_status"
