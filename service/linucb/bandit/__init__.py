"""The engine: features, sums, solving, scoring and choosing. No Kafka, no clock.

The algebra's legend, for n contexts, k arms and d features:

    X      (n, d)     contexts
    S      (k, d, d)  Σ x xᵀ
    s, c   (k, d)     Σ x and Σ r x
    A, M   (k, d, d)  S + l2·I and its inverse
    b      (k, d)     no_click_value·s + (click_value − no_click_value)·c
    theta  (k, d)     M b

    score = thetaᵀx + alpha·sqrt(xᵀ M x)

Under `l2 = "auto"`, a prior that is learned from all arms takes the place of l2·I and adds to b; see `model.prior`.
"""
