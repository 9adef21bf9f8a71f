"""A gRPC server, and a client that calls it through the gateway and prints what comes back."""

import base64
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

server_port, gateway_port, password, authority = sys.argv[1:]


def greet(message, context):
    return dict(context.invocation_metadata())["x-user"].encode() + b": " + message


def break_off(_, context):
    yield b"first"
    context.abort(grpc.StatusCode.ABORTED, "")


handlers = {
    "One": grpc.unary_unary_rpc_method_handler(greet),
    "Many": grpc.stream_stream_rpc_method_handler(lambda messages, context: (greet(m, context) for m in messages)),
    "Missing": grpc.unary_unary_rpc_method_handler(
        lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
    ),
    "Broken": grpc.unary_stream_rpc_method_handler(break_off),
}
server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("test.Echo", handlers)])
server.add_insecure_port(f"127.0.0.1:{server_port}")
server.start()

trust = grpc.ssl_channel_credentials(Path(authority).read_bytes())
options = [("grpc.enable_http_proxy", 0), ("grpc.default_authority", f"localhost:{gateway_port}")]
channel = grpc.secure_channel(f"127.0.0.1:{gateway_port}", trust, options)
credentials = "Basic " + base64.b64encode(f"ada:{password}".encode()).decode()
signed_in = {"metadata": [("authorization", credentials)], "timeout": 60}


def failure(call):
    try:
        call()
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call succeeded")


print(channel.unary_unary("/test.Echo/One")(b"hello", **signed_in).decode())

# Each message is sent only once the one before has been answered.
outbox = queue.Queue()
answers = channel.stream_stream("/test.Echo/Many")(iter(outbox.get, None), **signed_in)
for number in range(3):
    outbox.put(str(number).encode())
    print(next(answers).decode())
outbox.put(None)
assert list(answers) == []

error = failure(lambda: channel.unary_unary("/test.Echo/Missing")(b"", **signed_in))
print(error.code().name, error.details())

answers = channel.unary_stream("/test.Echo/Broken")(b"", **signed_in)
print(next(answers).decode(), "then", failure(lambda: next(answers)).code().name)

print(failure(lambda: channel.unary_unary("/test.Echo/One")(b"", timeout=60)).code().name)
server.stop(0)
