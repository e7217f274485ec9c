"""Who held and used what, for any period.

`tries` turns jobs into `records`. Those of ended jobs are stored and summed by
`services/accounting.py`. `totals` reads those sums for a period, and `reports` groups them.
"""
