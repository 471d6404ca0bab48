"""Ends a Python process that is about to bind or connect a socket to anything but loopback."""
import os
import sys


def check(event, arguments):
    address = arguments[1] if event in ('socket.bind', 'socket.connect', 'socket.sendto') else None
    if isinstance(address, tuple) and address[0] not in ('127.0.0.1', '::1'):
        print(f'{event} {address} is not on loopback', file=sys.stderr, flush=True)
        os._exit(99)


sys.addaudithook(check)
