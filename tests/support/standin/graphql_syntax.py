"""GraphQL text to selections: one query or mutation, with variables, aliases and inline fragments."""

import json
import re
from collections import namedtuple

TOKEN = re.compile(r'#.*|"(?:\\.|[^"\\])*"|\.\.\.|-?\d+|\$?\w+|[^\s,]')

Field = namedtuple("Field", "alias name arguments selections")
Fragment = namedtuple("Fragment", "on selections")


class Invalid(Exception):
    """The query is refused as a whole."""


class Parser:
    def __init__(self, text, variables):
        self.tokens = [token for token in reversed(TOKEN.findall(text)) if not token.startswith("#")]
        self.given, self.variables, self.used = variables, {}, set()

    def query(self):
        self.root = "Mutation" if self._skip("mutation") else "Query"
        if self._skip("query") and self._peek() not in ("(", "{"):
            self._name()
        if self._skip("("):
            self._until(")", self._declare)
        self._expect("{")
        selections = self._until("}", self._selection)
        self._expect("")
        if unused := self.variables.keys() - self.used:
            raise Invalid(f"Variable {min(unused)} is declared but not used")
        return selections

    def _declare(self):
        name = self._take()
        self._expect(":")
        required = self._type()
        self.variables[name] = self.given.get(name[1:], self._value() if self._skip("=") else None)
        if required and self.variables[name] is None:
            raise Invalid(f"Variable {name} was provided invalid value")

    def _type(self):
        if self._skip("["):
            self._until("]", self._type)
        else:
            self._name()
        return self._skip("!")

    def _selection(self):
        if self._skip("..."):
            self._expect("on")
            on = self._name()
            self._expect("{")
            return Fragment(on, self._until("}", self._selection))
        alias = self._name()
        name = self._name() if self._skip(":") else alias
        arguments = dict(self._until(")", self._pair)) if self._skip("(") else {}
        return Field(alias, name, arguments, self._until("}", self._selection) if self._skip("{") else [])

    def _pair(self):
        name = self._name()
        self._expect(":")
        return name, self._value()

    def _value(self):
        token = self._take()
        if token == "[":
            return self._until("]", self._value)
        if token == "{":
            return dict(self._until("}", self._pair))
        if token.startswith("$"):
            if token not in self.variables:
                raise Invalid(f"Variable {token} is used but not declared")
            self.used.add(token)
            return self.variables[token]
        return json.loads(token) if re.fullmatch(r'".*"|-?\d+|true|false|null', token) else token

    def _until(self, end, read):
        things = []
        while not self._skip(end):
            things.append(read())
        return things

    def _name(self):
        if not self._peek().isidentifier():
            raise self._unexpected()
        return self._take()

    def _peek(self):
        return self.tokens[-1] if self.tokens else ""

    def _take(self):
        if not self.tokens:
            raise self._unexpected()
        return self.tokens.pop()

    def _skip(self, token):
        return self._peek() == token and bool(self._take())

    def _expect(self, token):
        if self._peek() != token:
            raise self._unexpected()
        del self.tokens[-1:]

    def _unexpected(self):
        return Invalid(f"Parse error on {self._peek()!r}")
