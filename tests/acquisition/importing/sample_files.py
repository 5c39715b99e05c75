"""Small files in each format, other than the shared samples. Each holds `Fz` = VALUES at 200 Hz."""

import io
import os
import struct

import numpy as np
import scipy.io

FUZZ_ROUNDS = int(os.environ.get("TIRERIG_FUZZ_ROUNDS", "25"))
VALUES = np.arange(-20, 20) * 0.25
TIMES_S = np.arange(40) / 200
ROWS = list(zip(TIMES_S.tolist(), VALUES.tolist(), strict=True))


def make_tektronix():
    settings = ['"Record Length",40,"Points"', '"Sample Interval",5e-3,s', "Source,{},", "Vertical Units,N,"]
    lines = [
        ",,".join(
            f"{setting.format(name)},{time - 0.1:.4f},{sign * value}"
            for name, sign in [("Fy", -1), ("Fz", 1)]
        )
        for setting, (time, value) in zip(settings + [",,"] * 36, ROWS, strict=True)
    ]
    return "\n".join(lines).encode()


def make_rigol():
    rows = "".join(f"{index},{value},\n" for index, value in enumerate(VALUES))
    return f"X,Fz,Start,Increment,\nSequence,N,-1.0e-01,5.0e-03\n{rows}".encode()


def make_rigol_with_inline_settings():
    return ("Fz(N),t0 = -0.1s, tInc = 5.0e-03s\n" + "".join(f"{value},,\n" for value in VALUES)).encode()


def make_mts(second_unit="N"):
    text = "MTS793|MPT|ENU|1|2|.|/|:|1|1|1|A\n"
    for start, unit in [(0, "N"), (25, second_unit)]:
        text += f"\nCyclic Acquisition\t\tTime:\t{start}.5\tSec\t1/2/2024 10:01\nStored at:\t{start}\tcycle\n"
        text += f"Fz\tRunning Time\n{unit}\tSec\n"
        text += "".join(f"{value}\t{time}\n" for time, value in ROWS[start : start + 25])
    return text.encode()


def make_tydex():
    """Fz has a factor and both offsets, time is in ms, and each sample takes two lines."""
    channels = [("FYW", "N", ""), ("RUNTIME", "ms", "1"), ("Fz", "N", f"{'0.5':10}{'-4':10}3")]
    header = "".join(f"{name:10}{'At the hub':30}{unit:10}{factors}\n" for name, unit, factors in channels)
    rows = "".join(f"1E99 {time * 1000:g}\n {(value - 3) * 2 + 4}\n" for time, value in ROWS)
    return f"**HEADER\n**MEASURCHANNELS\n! remark\n{header}\n**MEASURDATA 2\n{rows}**END\n".encode()


def make_vbox():
    """It passes midnight."""
    clock_times = [235959.9 + time if time < 0.0999 else time - 0.1 for time in TIMES_S]
    rows = "".join(
        f"012 {abs(time):010.3f} 050.0 {value:+.3E} \n"
        for time, value in zip(clock_times, VALUES, strict=True)
    )
    return (
        "File created on 01/02/2024 @ 23:59\n\n[header]\nsatellites\ntime\nvelocity kmh\nFz\n\n"
        f"[channel units]\nN\n\n[column names]\nsats time velocity Fz \n\n[data]\n{rows}"
    ).encode()


def make_lvm():
    """Fz is the slower of two channels that share an X column, in segments without headers."""
    text = (
        "LabVIEW Measurement\t\nX_Columns\tOne\n***End_of_Header***\t\n\t\nChannels\t2\nSamples\t20\t10\n"
        "Y_Unit_Label\tg\tN\nX0\t0\t0\nDelta_X\t0.0025\t0.005\n***End_of_Header***\nX_Value\taz\tFz\tComment\n"
    )
    for row in range(80):
        text += f"{row / 400:.6f}\t1.5\t{VALUES[row // 20 * 10 + row % 20] if row % 20 < 10 else ''}\n"
    return text.encode()


def make_rpc3(**replaced):
    """Big-endian counts in three groups, the last one partly filled."""
    parameters = {"FORMAT": "BINARY_IEEE_BIG_END", "NUM_HEADER_BLOCKS": 4, "NUM_PARAMS": 13, "DELTA_T": 0.005}
    parameters |= {"CHANNELS": 2, "PTS_PER_FRAME": 8, "PTS_PER_GROUP": 16, "FRAMES": 5, "SCALE.CHAN_1": 1}
    parameters |= {"DESC.CHAN_1": "Fy", "DESC.CHAN_2": "Fz", "UNITS.CHAN_2": "N", "SCALE.CHAN_2": 0.25}
    header = "".join(f"{key:32}{value!s:96}" for key, value in (parameters | replaced).items())
    counts = np.pad([-VALUES, VALUES * 4], ((0, 0), (0, 8))).astype(">i2")
    return header.encode().ljust(2048, b"\0") + counts.reshape(2, 3, 16).transpose(1, 0, 2).tobytes()


def make_uff_dataset(type_line, data_type, is_even, data, count=40, function_type=1):
    records = [
        "    -1",
        type_line,
        "Fz",
        *["NONE"] * 4,
        f"{function_type:5}{0:10}{0:5}{0:10} {'Hub':10}{1:10}{3:4}",
    ]
    records.append(f"{data_type:10}{count:10}{is_even:10}{0:13.5E}{0.005 * is_even:13.5E}{0:13.5E}")
    records += [f"{17:10}{'':15} {'Time':20} {unit}" for unit in ("s", "N", "NONE", "NONE")]
    return "\r\n".join([*records, ""]).encode() + data + b"    -1\r\n"


def make_uff_text():
    """A spectrum precedes it, and three-digit exponents leave no blank before a negative value."""
    fields = [f"{value:12.5E}".replace("E+", "E+0").replace("E-", "E-0") for value in VALUES]
    data = "".join("".join(fields[start : start + 6]) + "\r\n" for start in range(0, 40, 6)).encode()
    spectrum = make_uff_dataset("    58", 5, 1, b"  1.0  2.0\r\n", 1, function_type=4)
    return b"    -1\r\n   151\r\nmodel\r\n    -1\r\n" + spectrum + make_uff_dataset("    58", 2, 1, data)


def make_uff_binary():
    """Big-endian doubles with a single-precision time for each."""
    data = b"".join(struct.pack(">fd", *row) for row in ROWS)
    return make_uff_dataset(f"    58b{2:6}{2:6}{11:12}{len(data):12}", 4, 0, data)


def make_mat(variables):
    scipy.io.savemat(file := io.BytesIO(), variables)
    return file.getvalue()


def make_catman_mat():
    channels = [("Zeit__1", "s", np.arange(80) / 400), ("az", "g", np.ones(80))]
    channels += [("Zeit__2_-_langsame_Messrate", "s", TIMES_S), ("Fz", "N", VALUES)]
    variables = {"File_Header": {"SampleFrequency": "400,00"}}
    for number, (name, unit, values) in enumerate(channels, 1):
        variables |= {f"Channel_{number}_Header": {"SignalName": name, "Unit": unit}}
        variables |= {f"Channel_{number}_Data": values}
    return make_mat(variables)


def make_dewesoft_mat():
    """Two channels have one length but different rates."""
    variables = {"Sample_rate": 400.0, "Data1_az": VALUES, "Data1_time_az": TIMES_S / 2}
    return make_mat(variables | {"Data1_Fz": VALUES, "Data1_time_Fz": TIMES_S, "Data1_Fz_unit": "N"})


def make_testlab_mat():
    """Two channels in one struct, labelled kN and stored in N."""
    terms = [(1, 1, "LENGTH"), (1, 1, "MASS"), (-2, 1, "TIME")]
    quantity = {
        "label": "kN",
        "unit_transformation": {"offset": 0.0, "factor": 0.001},
        "quantity_terms": np.array(terms, [(key, object) for key in ("num", "den", "quantity")]),
    }
    block = {
        "x_values": {
            "start_value": 0.0,
            "increment": 0.005,
            "number_of_values": 40,
            "quantity": {"label": "s"},
        },
        "y_values": {"values": np.column_stack([-VALUES, VALUES]), "quantity": quantity},
        "function_record": {"primary_channel": np.array([("Fy",), ("Fz",)], [("label", object)])},
    }
    return make_mat({"Signal_0": block})


def make_elapsed_time_mat():
    channel = {"name": np.array(["ET", "Fz"]), "units": np.array(["sec", "N"], object)}
    return make_mat({"Fz": VALUES, "ET": TIMES_S + 30, "channel": channel})


def corrupt_content(content, generator):
    position = generator.randrange(len(content))
    if generator.random() < 0.25:
        return content[:position]
    inserted = generator.choice(
        [b"", b"9999999999", b"-", b"\n", b"\0", b"1e999", b",", generator.randbytes(3)]
    )
    return content[:position] + inserted + content[position + generator.choice([0, 1, len(inserted), 40]) :]


TEXT_MAKERS = [
    make_tektronix,
    make_rigol,
    make_rigol_with_inline_settings,
    make_mts,
    make_tydex,
    make_vbox,
    make_lvm,
]
BINARY_MAKERS = [make_rpc3, make_uff_text, make_uff_binary]
MAT_MAKERS = [make_catman_mat, make_dewesoft_mat, make_testlab_mat, make_elapsed_time_mat]
