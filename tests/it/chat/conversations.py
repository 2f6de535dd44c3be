"""Seeded conversations of real mail, with the fields and the oddities that chat data has."""

import os
import random

import pyarrow.parquet as pq

MAILS = pq.read_table(os.environ["ROCPIPE_TEST_FILTER_DATA"] + "/mails.parquet")["text"].to_pylist()[:400]
STARTS = ["", "", "", "", " ", "\n", "\n\n", "  ", "\t", "\x1f", "<", "1. ", "e\u0301", "\u00a0", "\x04"]
ENDS = ["", "", "", "", " ", "\n", " \n\n", "\x1c", " 中文", " 🙂", " o\u0308", "\r\n", ' it\'s "so" <b>&', " ▁"]
SCHEMAS = {
    "city": {"type": "string", "description": 'A town\'s name, such as "Zürich" or <none>.'},
    "unit": {"type": "string", "enum": ["celsius", "kelvin"], "default": "kelvin"},
    "days": {"type": "integer", "description": "How many.", "minimum": 1},
    "ratio": {"type": "number", "default": 1e-07},
    "exact": {"type": "boolean", "description": "Two\nlines.", "nullable": True},
    "tags": {"type": "array", "items": {"type": "string"}, "description": "Words."},
    "place": {"type": "object", "properties": {"lat": {"type": "number"}}, "required": ["lat"]},
}
ARGUMENTS = {
    "city": ["Zürich", 'a "b"\n\\c', "", "<x> & 'y'\x7f\u2028"],
    "unit": ["kelvin"],
    "days": [0, 3, -7, 2**53 + 1],
    "ratio": [1.0, 0.1, -2.5e-07, 1e16, 123456789.125, 0.0001, 5e-324],
    "exact": [True, False],
    "tags": [[], ["a", "it's", "é\t"]],
    "place": [{"lat": 47.5}, {"lat": -1e-05}],
    "member": [{"role": "admin", "content": "Replied"}],
}
# No one Arrow type holds these beside the others.
JSON_SCHEMAS = {
    "either": {"oneOf": [{"type": "string"}, {"type": "null"}], "default": None},
    "kinds": {"type": ["string", "integer"], "description": "Either."},
    "anything": {"type": "array"},
    "role": {"type": "object", "role": "user", "description": "Not a message."},
    "rows": {"type": "array", "items": {"type": "object", "properties": {}}, "description": "Rows."},
}
JSON_ARGUMENTS = {"days": ["three", None, 3.0, 2**70], "items": [[1, 2.0, None, {"b": {}, "a": []}]], "B": [{}]}


class Writer:
    """With `is_typed`, every key has values of one type, as in a Parquet file."""

    def __init__(self, seed, is_typed):
        self.random, self.is_typed = random.Random(seed), is_typed

    def sometimes(self, share):
        return self.random.random() < share

    def some_of(self, choices, most):
        return self.random.sample(sorted(choices), self.random.randint(self.is_typed, most))

    def text(self, verb="Said"):
        """The assistant's texts start with `Replied`."""
        mail = self.random.choice(MAILS)
        start = self.random.randrange(len(mail))
        words = mail[start : start + self.random.randint(5, 120)].strip().replace("Said", "").replace("Replied", "")
        return f"{self.random.choice(STARTS)}{verb} {words} end{self.random.choice(ENDS)}"

    def tool(self, name):
        schemas = SCHEMAS | ({} if self.is_typed else JSON_SCHEMAS)
        properties = {key: schemas[key] for key in self.some_of(schemas, 4)}
        parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
        return {"type": "function", "function": {"name": name, "description": self.text(), "parameters": parameters}}

    def call(self, number):
        values = ARGUMENTS | (JSON_ARGUMENTS if not self.is_typed and self.sometimes(0.5) else {})
        arguments = {key: self.random.choice(values[key]) for key in self.some_of(values, 3)}
        if not self.is_typed and self.sometimes(0.15):
            arguments = '{"city":  "Bern"}'
        return {"id": f"call{number:05}", "type": "function", "function": {"name": "weather", "arguments": arguments}}

    def reply(self):
        message = {"role": "assistant", "content": self.text("Replied")}
        if self.sometimes(0.3):
            message[self.random.choice(["reasoning_content", "thinking", "reasoning"])] = self.text("Replied")
        elif self.sometimes(0.15):
            message["content"] = f"<think>\n{self.text('Replied')}\n</think>\n\n{self.text('Replied')}"
        return message

    def tool_use(self):
        calls = [self.call(number) for number in range(self.random.choice([1, 1, 2]))]
        message = self.reply() | {"tool_calls": calls}
        if self.sometimes(0.7):
            message["content"] = self.random.choice(["", "", None])
        responses = [{"role": "tool", "name": "weather", "tool_call_id": call["id"]} for call in calls]
        if self.sometimes(0.15):
            return [message | {"tool_responses": [{"name": "weather", "response": {"sky": self.text()}}]}]
        return [message, *(response | {"content": self.text()} for response in responses)]

    def row(self):
        has_tools = self.sometimes(0.45)
        messages = [{"role": "system", "content": self.text()}] if self.sometimes(0.4) else []
        for _ in range(self.random.randint(1, 3)):
            messages.append({"content": self.text(), "role": "user"})
            messages += self.tool_use() if has_tools and self.sometimes(0.7) else []
            messages.append(self.reply())
        # A conversation may start or end anywhere, and may have two messages of one role in a row.
        if self.sometimes(0.25):
            del messages[self.random.choice([0, -1, self.random.randrange(len(messages))])]
        if not self.is_typed and self.sometimes(0.1):
            parts = [it for it in messages if it["content"] and it["role"] != "tool"]
            for message in parts:
                message["content"] = [{"type": "text", "text": message["content"]}]
        tools = [self.tool(name) for name in ["weather", "search"][: self.random.randint(1, 2)]] if has_tools else None
        return {"messages": messages, "tools": tools}


def rows(count, seed, is_typed):
    writer = Writer(seed, is_typed)
    return [writer.row() for _ in range(count)]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
