#!/bin/bash
# One side of ci/interop. The two sides keep in step through files in their shared folder.
# usage: interop_side.sh engine|linux OWN_ADDRESS PEER_ADDRESS
set -u
side=$1 own=$2 peer=$3
limit=60

await() {
    for _ in $(seq 1500); do
        [ -e "$1" ] && return
        sleep 0.2
    done
    echo "$side: gave up waiting for $1" >&2
    exit 1
}

listening() {
    [ -n "$(ss -Htln; rdma resource show cm_id state LISTEN)" ]
}

# run NAME SERVER_COMMAND CLIENT_COMMAND, once with each side as the server.
run() {
    local server case pid
    for server in linux engine; do
        case=$1-served-by-$server
        if [ "$side" = $server ]; then
            timeout $limit bash -c "$2" >"$case.$side.log" 2>&1 &
            pid=$!
            until listening || ! kill -0 $pid 2>/dev/null; do sleep 0.2; done
            touch "$case.ready"
            wait $pid
        else
            await "$case.ready"
            timeout $limit bash -c "$3" >"$case.$side.log" 2>&1
        fi
        echo $? >"$case.$side.status"
        await "$case.linux.status"
        await "$case.engine.status"
    done
}

both() {
    run "$1" "$1 $2" "$1 $2 $peer"
}

touch "$side.up"
await linux.up
run rping "rping -s -V -C 10 -a $own" "rping -c -V -C 10 -a $peer"
both ibv_rc_pingpong "-g 1 -n 50 -e -c"
both ibv_ud_pingpong "-g 1 -n 50 -s 512 -e -c"
both ib_read_bw "-F -x 1 -n 20 -u 18"
