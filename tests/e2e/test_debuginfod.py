"""Binaries and debug files by build ID. elfutils' own server cannot be kept to loopback, so a small one stands in."""
import http.server
import os
import re
import socket
import threading

import pytest

from support import ROOT, calls, cross_compile, cstrace, profile, run, tool


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header('Content-Length', str(len(body or b'')))
        self.end_headers()
        self.wfile.write(body or b'')

    def log_message(self, *_):
        pass


@pytest.fixture(scope='module')
def recorded(tmp_path_factory):
    """A trace of a stripped program that is gone, and what a server would hold for it."""
    folder = tmp_path_factory.mktemp('debuginfod')
    program = cross_compile(folder / 'demo', '-static', '-Wl,--build-id', ROOT / 'samples/demo.c')
    build_id = re.search(r'Build ID: (\w+)', run(tool('aarch64-linux-gnu-readelf'), '-n', program).stdout)[1]
    run('aarch64-linux-gnu-objcopy', '--only-keep-debug', program, folder / 'parted')
    run('aarch64-linux-gnu-strip', program)
    cstrace('record', '--emulate', '-o', folder / 'perf.data', '--', program)
    files = {f'/buildid/{build_id}/executable': program.read_bytes(),
             f'/buildid/{build_id}/debuginfo': (folder / 'parted').read_bytes()}
    program.unlink()
    return folder / 'perf.data', files


def environment(port, cache):
    return {'PATH': os.environ['PATH'], 'DEBUGINFOD_URLS': f'http://127.0.0.1:{port}',
            'DEBUGINFOD_CACHE_PATH': str(cache)}


@pytest.fixture
def server(recorded, tmp_path):
    with http.server.HTTPServer(('127.0.0.1', 0), Handler) as serving:
        serving.requests, serving.files = [], dict(recorded[1])
        serving.env = environment(serving.server_port, tmp_path / 'cache')
        threading.Thread(target=serving.serve_forever, args=(0.01,)).start()
        yield serving
        serving.shutdown()


def test_no_server_is_asked_unless_the_user_says_so(recorded, server):
    done = cstrace('profile', recorded[0], env=server.env | {'LD_DEBUG': 'files'}, status=2)
    assert 'missing-code' in done.stderr
    assert server.requests == []
    assert 'libdw' in done.stderr and 'libdebuginfod' not in done.stderr


def test_code_symbols_and_lines_are_fetched_once(recorded, server):
    report = profile(recorded[0], '--debuginfod', env=server.env)
    assert report['complete'] and calls(report)['grade'] == 5
    assert 'FNDA:5,grade\n' in cstrace('coverage', recorded[0], '--debuginfod', '--format=lcov', env=server.env).stdout
    assert sorted(server.requests) == sorted(server.files)


def test_an_archive_takes_what_was_fetched(recorded, server, tmp_path):
    cstrace('archive', recorded[0], '--debuginfod', '-o', tmp_path / 'run.cstrace', env=server.env)
    assert calls(profile(tmp_path / 'run.cstrace', '--require-complete'))['grade'] == 5


def test_another_build_from_the_server_is_not_used(recorded, server):
    server.files = dict.fromkeys(server.files, (ROOT / 'tests/formats/0.1/tiny').read_bytes())
    assert 'missing-code' in cstrace('profile', recorded[0], '--debuginfod', env=server.env, status=2).stderr
    assert server.requests


def test_a_server_that_is_down_is_reported(recorded, tmp_path):
    with socket.socket() as closed:
        closed.bind(('127.0.0.1', 0))
        done = cstrace('profile', recorded[0], '--debuginfod', status=2,
                       env=environment(closed.getsockname()[1], tmp_path))
    assert done.stderr.count('debuginfod could not fetch') == 1
    assert 'Connection refused' in done.stderr


def test_a_server_must_be_named(recorded):
    assert 'DEBUGINFOD_URLS' in cstrace('profile', recorded[0], '--debuginfod', env={}, status=2).stderr
