"""Implement `seqloom serve`."""

import logging
import os
import socket
import warnings
from ipaddress import ip_address
from typing import Any

import seqloom
from seqloom.cli.options import Hardware, Search, load_model
from seqloom.errors import SeqloomError, SeqloomWarning, check_extra, check_range

logger = logging.getLogger(__name__)


def serve(
    model: str,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    search: Search = Search(),
    hardware: Hardware = Hardware(),
) -> None:
    """Serve the model over HTTP, with a JSON API and an interactive page.

    Args:
        model: A model directory, hf:NAME for a Hugging Face model, or a file of word vectors.
        host: The address to listen on. A non-loopback address exposes the unauthenticated API.
        port: The TCP port; 0 selects a free port.
    """
    check_extra("serve", "Serving", "fastapi", "uvicorn")
    check_range("port", port, 0, 65_535)
    import uvicorn

    from seqloom.server.app import LOOPBACK, create_app

    if os.path.isfile(model):
        if (search, hardware) != (Search(), Hardware()):
            raise SeqloomError("The search and hardware flags are not supported by word vectors.")
        served: Any = seqloom.Vectors.load(model)
    else:
        served = load_model(model, search, hardware)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1_024)
    except OSError as error:
        raise SeqloomError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    address, port = listener.getsockname()[:2]
    name = os.path.basename(os.path.abspath(model))
    hosts = [*LOOPBACK, host] if ip_address(address).is_loopback else ["*"]
    app = create_app(served, name, hosts=hosts, beam=search.beam, alpha=search.alpha)
    warnings.simplefilter("ignore", SeqloomWarning)  # they would copy clients' text into the log
    url_host = f"[{address}]" if ":" in address else address
    logger.info(f"Serving {model} at http://{url_host}:{port}/ until Ctrl-C.")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
