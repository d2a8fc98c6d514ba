"""The original system calls, imported before gevent or eventlet patches them."""

from _thread import get_ident, start_new_thread
from os import fork, waitpid, write
from select import select
from signal import signal
from socket import socket
from time import sleep

__all__ = [
    "fork",
    "get_ident",
    "select",
    "signal",
    "sleep",
    "socket",
    "start_new_thread",
    "waitpid",
    "write",
]
