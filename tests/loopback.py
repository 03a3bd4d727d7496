"""Servers on the loopback interface. The model servers follow a script, and refuse what the real services refuse."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # of (tool, arguments)
    stop: str | None = None
    prompt_tokens: int | None = None
    breaks_off: bool = False
    signature: str | None = None  # of the reasoning before each call
    wait_for: threading.Event | None = None  # after the first piece of text


@dataclass
class Raw:
    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)


class Server:
    """Answers each request with the next item of `script`, or with what `script` returns for the request."""

    def __init__(self):
        self.script, self.requests, self.headers, self.refusals = [], [], [], []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                outer.headers.append({key.lower(): value for key, value in self.headers.items()})
                try:
                    outer.serve(self, self.rfile.read(int(self.headers.get("content-length", 0))).decode())
                except ConnectionError:
                    return  # the client cancelled

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def next_step(self, request):
        self.requests.append(request)
        return self.script(request) if callable(self.script) else self.script.pop(0)

    def serve(self, handler, body):
        self.send(handler, self.next_step(body))

    @staticmethod
    def send(handler, raw):
        handler.send_response(raw.status)
        for key, value in ({"content-type": "application/json"} | raw.headers).items():
            handler.send_header(key, value)
        handler.end_headers()
        handler.wfile.write(raw.body.encode(errors="surrogateescape"))


def error(status, message, **headers):
    return Raw(
        status,
        json.dumps({"type": "error", "error": {"type": "error", "message": message}}),
        {key.replace("_", "-"): value for key, value in headers.items()},
    )


class ModelServer(Server):
    def __init__(self, provider, key="sk-loopback-0123"):
        super().__init__()
        self.provider, self.key = provider, key
        self.models = ["scripted"]
        if provider == "openai":
            self.url += "/v1"

    def serve(self, handler, body):
        is_anthropic = self.provider == "anthropic"
        given = handler.headers.get("x-api-key" if is_anthropic else "authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return self.send(handler, error(401, f"Incorrect API key provided: {given}"))
        if handler.path.startswith("/v1/models"):
            return self.send(
                handler, Raw(200, json.dumps({"data": [{"id": name} for name in self.models], "has_more": False}))
            )
        if handler.path != ("/v1/messages" if is_anthropic else "/v1/chat/completions"):
            return self.send(handler, error(404, "Not found"))
        request = json.loads(body)
        try:
            assert request["model"] in self.models, "unknown model"
            assert not is_anthropic or handler.headers["anthropic-version"], "anthropic-version is required"
            (check_anthropic if is_anthropic else check_openai)(request)
        except (AssertionError, KeyError, TypeError, ValueError) as fault:
            self.refusals.append(repr(fault))
            return self.send(handler, error(400, repr(fault)))
        step = self.next_step(request)
        if isinstance(step, Raw):
            return self.send(handler, step)
        self.send(handler, Raw(200, headers={"content-type": "text/event-stream"}))
        calls = [
            (
                f"call_{len(self.requests)}_{number}",
                name,
                arguments if isinstance(arguments, str) else json.dumps(arguments),
            )
            for number, (name, arguments) in enumerate(step.calls)
        ]
        events = list(
            (anthropic_events if is_anthropic else openai_events)(step, calls, step.prompt_tokens or len(body) // 3)
        )
        for number, event in enumerate(events[:3] if step.breaks_off else events):
            name = f"event: {event['type']}\n" if is_anthropic else ""
            data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
            handler.wfile.write(f"{name}data: {data}\n\n{':' * 64}\n\n".encode())
            if step.wait_for and number == 2:
                step.wait_for.wait(20)
        return None

    def system(self, number=0):
        request = self.requests[number]
        return request["system"][0]["text"] if self.provider == "anthropic" else request["messages"][0]["content"]

    def last_said(self, request=None):
        """The text of the last message of a request: a question, or a tool's result."""
        content = (request or self.requests[-1])["messages"][-1]["content"]
        return content if isinstance(content, str) else content[-1].get("content") or content[-1]["text"]


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def check_tool(name, schema):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), "bad tool name"
    assert schema["type"] == "object", "a tool's schema must be an object"

    def check(node):
        assert node["type"] in ("object", "array", "string", "number", "integer", "boolean"), "bad schema type"
        assert set(node.get("required", ())) <= set(node.get("properties", ())), "required names an unknown property"
        for child in [node["items"]] if node["type"] == "array" else node.get("properties", {}).values():
            check(child)

    check(schema)


def check_anthropic(request):
    assert set(request) <= {"model", "max_tokens", "system", "messages", "tools", "tool_choice", "stream"}, (
        "extra inputs"
    )
    assert request["max_tokens"] >= 1
    assert "tools" in request or "tool_choice" not in request, "tool_choice needs tools"
    assert json.dumps(request).count('"cache_control"') <= 4
    for tool in request.get("tools", ()):
        check_tool(tool["name"], tool["input_schema"])
    assert request["messages"][0]["role"] == "user"
    waiting = []
    for message in request["messages"]:
        blocks = message["content"]
        assert message["role"] in ("user", "assistant")
        assert blocks, "empty content"
        assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting, "tool results must come first"
        assert sum(block["type"] == "tool_result" for block in blocks) == len(waiting), "unexpected tool_result"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text block"
        assert all(isinstance(block["input"], dict) for block in blocks if block["type"] == "tool_use")
        assert all(
            block["source"]["media_type"] in ("image/jpeg", "image/png") for block in blocks if block["type"] == "image"
        )
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert "tools" in request or not waiting, "tool_use needs tools"
    assert not waiting, "tool_use without tool_result"


def check_openai(request):
    assert set(request) <= {"model", "messages", "max_tokens", "tools", "tool_choice", "stream", "stream_options"}, (
        "unknown parameter"
    )
    assert request.get("tools") or not {"tools", "tool_choice"} & set(request), (
        "empty tools, or tool_choice without them"
    )
    for tool in request.get("tools", ()):
        assert tool["type"] == "function"
        check_tool(tool["function"]["name"], tool["function"]["parameters"])
    waiting = []
    for message in request["messages"]:
        assert isinstance(message["content"], (str, list))
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert message["role"] in ("system", "user", "assistant")
        assert not waiting, "tool_calls must be followed by tool messages"
        assert message.get("tool_calls") != [], "empty tool_calls"
        assert all(
            isinstance(json.loads(call["function"]["arguments"]), dict) for call in message.get("tool_calls", ())
        )
        waiting = [call["id"] for call in message.get("tool_calls", ())]
    assert not waiting, "tool_calls must be followed by tool messages"


def anthropic_events(step, calls, prompt_tokens):
    usage = {"input_tokens": prompt_tokens - 100, "cache_read_input_tokens": 100, "output_tokens": 1}
    yield {
        "type": "message_start",
        "message": {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": [],
            "usage": usage,
        },
    }
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", step.text)] if step.text else []
    for key, name, arguments in calls:
        if step.signature:
            blocks.append(({"type": "thinking", "thinking": ""}, "signature_delta", "signature", step.signature))
        blocks.append(
            ({"type": "tool_use", "id": key, "name": name, "input": {}}, "input_json_delta", "partial_json", arguments)
        )
    for index, (block, kind, key, content) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for piece in pieces(content):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": step.stop or ("tool_use" if calls else "end_turn")},
        "usage": {"output_tokens": 20},
    }
    yield {"type": "message_stop"}


def openai_events(step, calls, prompt_tokens):
    def chunk(delta, finish=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": None})
    for piece in pieces(step.text):
        yield chunk({"content": piece})
    for index, (key, name, arguments) in enumerate(calls):
        yield chunk(
            {
                "tool_calls": [
                    {"index": index, "id": key, "type": "function", "function": {"name": name, "arguments": ""}}
                    | ({"extra_content": {"google": {"thought_signature": step.signature}}} if step.signature else {})
                ]
            }
        )
        for piece in pieces(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk(
        {}, {"max_tokens": "length", "refusal": "content_filter"}.get(step.stop, "tool_calls" if calls else "stop")
    )
    yield {
        "choices": [],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": 100},
        },
    }
    yield "[DONE]"
