"""Makes a failing program smaller for as long as it fails in the same way."""

import re
from dataclasses import replace

from .program import Statement
from .support import Argument

NAME = r"\b(?:[vsapuri]|body|branch|tape|loss)\d+\b"


def walk(body):
    for statement in body:
        yield statement
        yield from walk(statement.body)


def rebuilt(body, change):
    """The statements with `change` applied to each. It returns a statement, or None to drop one."""
    changed = (change(statement) for statement in body)
    return [replace(statement, body=rebuilt(statement.body, change)) for statement in changed if statement]


def without_dead_code(program):
    while True:
        text = " ".join([*(statement.text for statement in walk(program.body)), *program.results])
        names = re.findall(NAME, text)

        def if_live(statement, names=names):
            target = re.match(r"def (\w+)|([\w, ]+) =", statement.text)
            defined = re.findall(NAME, target[1] or target[2]) if target else []
            return None if defined and all(names.count(name) == 1 for name in defined) else statement

        body = rebuilt(program.body, if_live)
        if body == program.body:
            return program
        program = replace(program, body=body)


def swapped(program, old, new):
    return replace(
        program, body=rebuilt(program.body, lambda statement: new if statement is old else statement)
    )


def candidates(program):
    """Smaller programs, the boldest first. Many are not valid."""
    if program.differentiate:
        yield replace(program, differentiate=False)
    if len(program.results) > 1:
        yield from (replace(program, results=[result]) for result in program.results)
    # An earlier value may be wrong already.
    yield from (replace(program, results=[s.value.name]) for s in program.body if s.value)
    for i in range(len(program.results)):
        yield replace(program, results=program.results[:i] + program.results[i + 1 :])
    for statement in reversed([*walk(program.body)]):
        if x := statement.value:
            name = f"x_{x}"
            arguments = program.arguments | {
                name: Argument(x.dtype, list(x.shape), seed=len(program.arguments))
            }
            yield replace(swapped(program, statement, Statement(f"{x} = {name}")), arguments=arguments)
        elif write := re.match(r"(a\d+ = [as]\d+)\.", statement.text):
            yield swapped(program, statement, Statement(write[1]))
        elif re.match(r"w\d+\.", statement.text):
            yield swapped(program, statement, None)
    for name, argument in program.arguments.items():
        if argument.signature not in ("static", "variable"):
            yield replace(
                program, arguments=program.arguments | {name: replace(argument, signature="static")}
            )


def shrink(program, still_fails):
    """`still_fails` takes a program's text."""
    tried = {program.source()}
    while True:
        for candidate in map(without_dead_code, candidates(program)):
            source = candidate.source()
            if source in tried:
                continue
            tried.add(source)
            if still_fails(source):
                program = candidate
                break
        else:
            return program
