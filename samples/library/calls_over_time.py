#!/usr/bin/python3
"""Plots when the most called functions were entered: calls_over_time.py TRACE PICTURE

Time is counted in instructions, which every trace has. A loop back to a function's first instruction counts too.
"""
import sys

import numpy as np
from matplotlib.figure import Figure

import cstrace

BINS = 100

trace = cstrace.open(sys.argv[1])
profile = trace.profile()
functions = sorted(profile.functions, key=lambda function: -function.calls)[:5]
bins = np.linspace(0, profile.instructions, BINS + 1)
calls = np.zeros((len(functions), BINS), np.int64)

elapsed = 0
for runs in trace.runs():
    times = elapsed + np.cumsum(runs['instructions'], dtype=np.int64)
    elapsed = times[-1]
    for row, function in zip(calls, functions):
        entered = (runs['start'] == function.address) & (runs['binary'] == function.binary)
        row += np.histogram(times[entered], bins)[0]

figure = Figure(figsize=(9, 4), layout='constrained')
axes = figure.add_subplot(xlabel='instructions so far', ylabel='calls')
for row, function in zip(calls, functions):
    axes.stairs(row, bins, label=f' {function.name:.60}'.replace('$', r'\$'))
    print(f'{row.sum():12,}  {function.name}')
figure.legend(loc='upper right')
figure.savefig(sys.argv[2])
for gap in profile.gaps:
    print(f'not complete: {gap.cause}: {gap.detail}. {gap.remedy}', file=sys.stderr)
