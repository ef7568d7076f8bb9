"""Connections. The development server has no TLS or API keys, so a proxy stands before it."""

import asyncio
import ssl
import subprocess
from contextlib import suppress

import hpack

from tests.support.programs import require
from tests.support.volery import wait_for

API_KEY = "temporal-dummy-0123456789"
PREFACE_BYTES, HEADERS = 24, 1


def certificate(folder, name):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    argv = [require("openssl"), "req", "-x509", "-nodes", "-out", cert, "-keyout", key]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    argv += ["-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(argv, check=True, capture_output=True)
    return str(cert), str(key)


async def test_both_sides_show_a_certificate_and_an_api_key(volery, pool, temporal, tmp_path):
    server, client = certificate(tmp_path, "temporal.test"), certificate(tmp_path, "client.test")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*server)
    tls.set_alpn_protocols(["h2"])
    authorizations, relays = [], []

    async def upstream(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(PREFACE_BYTES))
        while head := await reader.readexactly(9):
            body = await reader.readexactly(int.from_bytes(head[:3]))
            if head[3] == HEADERS:
                authorizations.append(dict(decoder.decode(body)).get("authorization"))
            writer.write(head + body)

    async def downstream(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        back = asyncio.create_task(downstream(far_reader, writer))
        with suppress(OSError, EOFError):
            await upstream(reader, far_writer)
        back.cancel()
        far_writer.close()
        writer.transport.abort()

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls) as proxy:
        files = {"caFile": server[0], "certFile": client[0], "keyFile": client[1]}
        pool.configure(
            address=f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
            tls=files | {"serverName": "temporal.test"},
            apiKeyEnv="TEMPORAL_KEY",
        )
        machine = pool.machine()
        machine.env["TEMPORAL_KEY"] = volery.env["TEMPORAL_KEY"] = API_KEY
        machine.start("worker", "pool")
        source = "return await agents.run('hi', {placement: 'cloud:pool'})"
        done = await asyncio.to_thread(volery.run, source)
        machine.close()
        await asyncio.gather(*relays)
    assert done.out == "hi\n"
    assert set(authorizations) == {f"Bearer {API_KEY}"}


def test_both_sides_wait_for_their_namespace(volery, pool, temporal):
    pool.configure(namespace="late")
    worker = pool.worker()
    gateway = volery.start_run("return await agents.run('hi', {placement: 'cloud:pool'})")
    wait_for(lambda: all("Namespace late is not found" in side.err for side in (worker, gateway)))
    temporal.command("operator", "namespace", "create", "--namespace", "late")
    assert gateway.finish().out == "hi\n"
