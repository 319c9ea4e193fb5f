"""A model that runs the given commands, one a turn, in the streaming format of each maker's API."""

import json

from tests.support.server import Response

DONE = "The script is finished."


class ScriptedModel:
    def __init__(self, tool, calls):
        self.tool = tool
        self.calls = list(calls)
        self.heard = ""
        """The last request, which holds the whole conversation."""

    def __call__(self, request):
        path = request.path.partition("?")[0]
        stream = next((each for end, each in _APIS.items() if path.endswith(end)), None)
        if stream is None:
            return Response(404, "{}")
        arguments = None
        # Agents also ask for titles and summaries, and offer no tools then.
        if json.loads(request.body).get("tools"):
            self.heard = request.body.decode()
            arguments = self.calls.pop(0) if self.calls else None
        events = stream(f"call_{len(self.calls)}", self.tool, arguments)
        return Response(200, "".join(map(_sent, events)), {"Content-Type": "text/event-stream"})


def _sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _gemini(call, tool, arguments):
    part = {"functionCall": {"name": tool, "args": arguments}} if arguments else {"text": DONE}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def _messages(call, tool, arguments):
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    if arguments:
        block = {"type": "tool_use", "id": call, "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    identifier = f"message_{call}_{block['type']}"
    message = {"id": identifier, "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = "tool_use" if arguments else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(call, tool, arguments):
    content = [{"type": "output_text", "text": DONE}]
    item = {"type": "message", "role": "assistant", "content": content}
    if arguments:
        item = {"type": "function_call", "call_id": call, "name": tool}
        item["arguments"] = json.dumps(arguments)
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": call}}


def _chat(call, tool, arguments):
    delta, reason = {"content": DONE}, "stop"
    if arguments:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call, "type": "function", "function": function}]}
        reason = "tool_calls"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    yield {"id": call, "object": "chat.completion.chunk", "model": "scripted", "choices": [choice]}


_APIS = {
    ":streamGenerateContent": _gemini,
    "/messages": _messages,
    "/responses": _responses,
    "/chat/completions": _chat,
}
