def check(v):
    assert v.vs_lightly_lowest > 1 and v.views_vs_torchvision > 1
    assert v.dtype == "bfloat16" and v.share_of_own_dtype_matmul < v.share_of_matmul
    assert v.largest_share == "convolutions"
    assert 1 < v.flop_ratio < 1.01
    assert v.peak_gb_100000 < 0.1 * 100_000**2 * 4 / 1e9
    assert v.heads["heads_step_ms"] < v.heads["heads_uncompiled_step_ms"]
    assert v.photos["images"] == 1_000 <= v.photos["encoded_by_train"] and v.photos["encoded_later"] == 0
    assert v.ours_fp32_pairs_per_s < v.ours_pairs_per_s
