#!/bin/bash
# Runs a server, and a client once the server listens. Prints both exit statuses last.
# usage: pair.sh SERVER_COMMAND CLIENT_COMMAND
set -u
limit=${PAIR_SECONDS:-120}

listening() {
    local pid sockets
    sockets=$(ss -Htlnp; rdma resource show cm_id state LISTEN)
    for pid in $(pgrep --pgroup "$1"); do
        [[ $sockets == *"pid=$pid,"* || $sockets == *" pid $pid "* ]] && return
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
