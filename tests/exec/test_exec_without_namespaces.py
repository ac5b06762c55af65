"""Where a container forbids namespaces, our other commands still read what --isolate writes."""

import json
import subprocess

import pytest


@pytest.fixture(scope="module")
def confined(launcher, compiled):
    return [compiled("no_namespaces"), *launcher]


@pytest.fixture
def isolated(confined, scratch):
    def run(*words):
        command = [*confined, "exec", "--isolate", *words]
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_capture_is_checked_and_imported_as_it_is(isolated, command, compiled, address):
    done = isolated("--addr", address, "--pcap", "private.pcap", compiled("scenarios"), "echo")
    assert done.returncode == 0 and "no network namespace" in done.stderr, done.stderr
    checked = command("pcap", "check", "--json", "private.pcap")
    verdict = json.loads(checked.stdout)
    assert checked.returncode == 0 and verdict["judged"] == verdict["frames"] > 0
    assert command("pcap", "import", "private.pcap", "-o", "imported").returncode == 0


def test_a_port_that_the_user_names_stays_in_the_capture(isolated, command, compiled, port):
    isolated("--port", str(port), "--pcap", "named.pcap", compiled("scenarios"), "echo")
    assert command("pcap", "check", "--port", port, "named.pcap").returncode == 0


def test_a_finding_is_triaged(isolated, command, compiled, scratch):
    done = isolated(compiled("scenarios"), "overrun")
    (scratch / "private.log").write_text(done.stderr)
    (bucket,) = json.loads(command("triage", "--json", "private.log").stdout)["buckets"]
    assert done.returncode == 1 and "misuse-cq-overrun" in bucket["title"]


def test_resources_keeps_to_its_own_tree(isolated, start, compiled, build_dir):
    peer, rocefuzz = compiled("cm_peer"), build_dir / "bin" / "rocefuzz"
    assert start(peer, "listen", "127.0.0.1", 7000).line().isdigit()
    listing = f"read pid; {rocefuzz} resources --json; kill $pid"
    script = f"mkfifo idle; {peer} listen 127.0.0.1 7001 <>idle | {{ {listing}; }}; rm idle"
    done = isolated("sh", "-c", script)
    assert [row["src-addr"] for row in json.loads(done.stdout)["cm_ids"]] == ["127.0.0.1:7001"]


def test_any_address_works_and_takes_no_port(isolated, compiled):
    done = isolated("--addr", "192.0.2.77", compiled("scenarios"), "echo")
    assert done.returncode == 0, done.stderr


def test_an_isolated_job_does_not_meet_another(isolated, start, compiled, port):
    peer = compiled("cm_peer")
    assert start(peer, "listen", "127.0.0.1", 7000).line().isdigit()
    client = f"mkfifo quiet; {peer} connect 127.0.0.1 7000 <>quiet"
    script = f"{client} | {{ read pid; read event; echo $event; kill $pid; }}; rm quiet"
    assert isolated("--port", str(port), "sh", "-c", script).stdout == "REJECTED\n"
