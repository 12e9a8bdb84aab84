"""What exit codes and signals usually mean."""

import signal

_SHELL_OFFSET = 128
_CODES = {
    124: "the command `timeout` stopped a program",
    126: "a command was found but could not be run, as when it lacks the permission to execute",
    127: "a command or a library was not found",
    141: "a program wrote to a pipe whose reader had ended",
}
_SIGNALS = {
    1: "its terminal or connection was closed",
    2: "somebody pressed Ctrl-C",
    4: "the program was built for another kind of CPU",
    6: "the program stopped itself, as after a failed assertion",
    7: "a file that the program had mapped changed, or shared memory was full",
    8: "the program divided by zero",
    11: "the program used memory that is not its own, which is a bug or too small a stack",
    15: "a person or another program asked it to stop",
    24: "it reached a limit on CPU time (ulimit -t)",
    25: "it reached a limit on the size of a file (ulimit -f)",
}


def signal_of(exit_code: int | None) -> int | None:
    """A shell exits with 128 plus the signal that killed its program.

    Programs use the higher codes themselves, and SIGPIPE only says that another command of a pipe
    had ended.
    """
    number = (exit_code or 0) - _SHELL_OFFSET
    return number if 0 < number <= signal.SIGTERM and number != signal.SIGPIPE else None


def code_of(signal_number: int) -> int:
    return _SHELL_OFFSET + signal_number


def signal_name(number: int) -> str:
    """Such as `signal 11 (SIGSEGV)`."""
    name = next((f" ({each.name})" for each in signal.Signals if each == number), "")
    return f"signal {number}{name}"


def meaning(exit_code: int | None = None, signal_number: int | None = None) -> str:
    """A sentence on what it usually means. Empty where each program has its own meaning."""
    number = signal_number or signal_of(exit_code)
    usual = _SIGNALS.get(number, "") if number else _CODES.get(exit_code or 0, "")
    return usual and f"That usually means that {usual}."
