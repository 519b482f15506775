"""Tokens, a reviewer who fills in forms without a browser, and servers to run them against."""

import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from html.parser import HTMLParser

from langgraph.store.memory import InMemoryStore

REVIEWER = "review-secret-0123456789"
OTHER_REVIEWER = "deputy-secret-0123456789"
AGENT = "agent-secret-0123456789"
LIMITED = "limited-secret-0123456789"

CHAT = [
    {"role": "user", "content": "How long do I have to return a saddle?"},
    {"role": "assistant", "content": "Thirty days."},
]
COMPLAINT = {"messages": CHAT, "passed": False, "comment": "Returns are accepted for 60 days."}
RULE = "Returns are accepted for 60 days."

MEMORY_SCRIPT = """\
from langchain_core.embeddings import DeterministicFakeEmbedding
from reflexion_graph.memory import ChromaMemory

print("Opening the memory.")
memory = ChromaMemory("memory", embeddings=DeterministicFakeEmbedding(size=16))
memory.add("Answer in four sentences.")
memory.add("Another team's rule.", namespace="other")
"""


class FailingStore(InMemoryStore):
    is_down = False

    def batch(self, ops):
        if self.is_down:
            raise ConnectionError("could not reach db.internal")
        return super().batch(ops)


class Screen(HTMLParser):
    """A response, as the text and the forms that a person would see."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.status = client, response, response.status_code
        self.tags, self._forms, self._words, self._textarea = [], [], [], None
        self._by_id, self._form, self._button = {}, None, None
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        is_sent = attributes.get("type") != "checkbox" or "checked" in attributes
        self.tags.append(tag)
        if tag == "form":
            self._form = {**attributes, "fields": {}, "buttons": {}}
            self._forms.append(self._form)
            self._by_id[attributes.get("id")] = self._form
        elif tag == "button":
            self._button = attributes
        elif tag == "textarea":
            self._textarea = attributes.get("name")
        elif tag == "input" and "name" in attributes and is_sent:
            self._form["fields"].setdefault(attributes["name"], []).append(attributes.get("value", "on"))

    def handle_data(self, data):
        self._words.append(data)
        if self._textarea:
            self._form["fields"][self._textarea] = [data]
        if self._button is not None:
            form = self._by_id[self._button["form"]] if "form" in self._button else self._form
            form["buttons"][data.strip()] = self._button

    def handle_endtag(self, tag):
        self._textarea = self._button = None

    def form(self, button, number=0):
        return [form for form in self._forms if button in form["buttons"]][number]

    def press(self, button, number=0, files=None, **typed):
        """Submit the form that has the `number`-th such button."""
        form = self.form(button, number)
        pressed = form["buttons"][button]
        fields = form["fields"] | ({pressed["name"]: pressed["value"]} if "name" in pressed else {}) | typed
        response = self.client.post(form["action"], data=fields, files=files, follow_redirects=True)
        return Screen(self.client, response)


class Reviewer:
    def __init__(self, client, token, home):
        self.client = client
        self.open(home).press("Sign in", token=token)

    def open(self, path="/", **query):
        return Screen(self.client, self.client.get(path, params=query or None))


@contextmanager
def running(app):
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        # By default both ends drop an idle connection after 5 seconds, and a request can cross the closing.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", lifespan="off", timeout_keep_alive=600
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def command(*arguments):
    return [sys.executable, "-c", "from reflexion_graph.cli import main; main()", *arguments]


@contextmanager
def serving(*arguments, **environment):
    """The process, and the link that it printed."""
    with subprocess.Popen(
        command("serve", "--port", "0", *arguments),
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            printed = ""
            while not (link := re.search(r"Review page: +(\S+)", printed)):
                line = process.stdout.readline()
                assert line, printed
                printed += line
            yield process, link[1]
        finally:
            process.terminate()
