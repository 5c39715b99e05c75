"""NI-DAQmx's error codes, and their translation to errors that name the cause."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from nidaqmx.errors import DaqError, DaqNotFoundError, DaqNotSupportedError, Error, RpcError

from acquisition.daq.interface import DaqLostError, DaqOverrunError

TIMED_OUT, OVERRUN, UNPLUGGED, RESERVED = -200284, -200279, -88709, -50103
NO_DEVICE, NO_CHANNEL, BAD_VALUE, BAD_MEASUREMENT = -200220, -200170, -200077, -200431
NO_ATTRIBUTE, NO_COMMON_CLOCK, BAD_OUTPUT_VALUE = -200452, -201426, -200561

_FIFO_OVERFLOW = -200361
_ADVICE = {
    TIMED_OUT: "has stalled: it gives no more samples",
    OVERRUN: "lost samples, because they were not read in time",
    _FIFO_OVERFLOW: "lost samples, because its USB link is too slow. Use a port of its own",
    RESERVED: "is held by another program, such as NI MAX or a tirerig run. Close that first",
    NO_DEVICE: "does not exist. Look up its name in NI MAX, and correct daq.device or the channel's input",
    NO_CHANNEL: "has no such terminal",
    BAD_MEASUREMENT: "cannot make this type of measurement",
    BAD_OUTPUT_VALUE: "cannot output this voltage",
    **dict.fromkeys(
        (BAD_VALUE, NO_ATTRIBUTE, -200197),
        "does not support the requested rate, range, terminal configuration, coupling or excitation",
    ),
    **dict.fromkeys((NO_COMMON_CLOCK, -200558), "cannot share a clock with a device outside its chassis"),
    **dict.fromkeys(
        (UNPLUGGED, -88708, -88710, -88705, -201003, -50405), "is gone. Check its USB cable and power"
    ),
}


def translate_error(error: Error, device: str, server: str) -> DaqLostError:
    if isinstance(error, DaqNotFoundError | DaqNotSupportedError):
        return DaqLostError(
            "NI's DAQmx driver is not installed on this PC. Install it from NI, or use --simulate."
        )
    if isinstance(error, RpcError):
        return DaqLostError(f"The DAQ's server {server} does not answer: {error}")
    if not isinstance(error, DaqError):
        return DaqLostError(f"NI's DAQmx driver cannot be used, and may be too old: {error}")
    code = error.error_code
    error_type = DaqOverrunError if code in (OVERRUN, _FIFO_OVERFLOW) else DaqLostError
    detail = textwrap.shorten(str(error), 500)  # The property and its possible values come late in the text.
    return error_type(f"The DAQ {device} {_ADVICE.get(code, 'failed')}. NI error {code}: {detail}")


@contextmanager
def translate_errors(device: str, server: str, subject: str = "") -> Iterator[None]:
    """Raise nidaqmx's errors as `DaqLostError`. A device's own error begins with `subject`."""
    try:
        yield
    except Error as error:
        translated = translate_error(error, device, server)
        if subject and isinstance(error, DaqError):
            raise type(translated)(f"{subject}: {translated}") from None
        raise translated from None
