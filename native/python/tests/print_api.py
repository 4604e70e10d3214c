"""Prints the lines of api/python.txt."""

import enum
import inspect

import verbena


def describe(name, value):
    if inspect.isfunction(value):
        print(name)
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = f" at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
            if parameter.name not in ("self", "_"):
                print(f"{name}({parameter.replace(annotation=parameter.empty)}){place}")
    else:
        print(f"{name} = {value}" if isinstance(value, int) else name)


for name in verbena.__all__:
    value = getattr(verbena, name)
    describe(name, value)
    if not inspect.isclass(value):
        continue
    for base in value.__mro__[1:-1]:
        if issubclass(base, Exception) or base.__name__ in verbena.__all__:
            print(f"{name} is {base.__name__}")
    members = value.__members__ if issubclass(value, enum.Enum) else vars(value)
    for member in dict.fromkeys([*members, *inspect.get_annotations(value)]):
        if not member.startswith("_") or member == "__init__" and name in ("Engine", "Route"):
            describe(f"{name}.{member}", members.get(member))
