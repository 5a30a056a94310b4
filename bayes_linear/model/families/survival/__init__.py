"""The families of times to an event.

support.py                what a row says: its entry, its time, its event and any interval
base.py                   the likelihood of such a row, given the hazard of each cause
    intervals.py          the chance of an event between two times
    causes.py             how finely time is cut for competing causes
    strata.py             what a stratum needs of its events
accelerated_time.py       hazards from a named distribution
proportional_hazards.py   hazards from a learnt baseline, which has these parts:
    baseline.py           a curve for each stratum
    curve.py              one such curve, a linear spline in log time
    knots.py              where its knots go
    periods.py            hazard ratios that change with time
    summed.py             the likelihood of many rows at once, for the samplers
life_table.py             the rows counted, with no model: Kaplan-Meier and its relatives
"""
