from riskdiff.runs.training.losses import LOSS, LossLogger, read_losses


def test_a_resumed_run_replaces_what_followed_its_checkpoint(tmp_path):
    (tmp_path / "loss.csv").write_text("step,loss\n10,3.0\n20,2.0\n30,1.5\n4")
    logger = LossLogger(tmp_path)
    logger.log_metrics({LOSS: 2.5}, step=19)
    logger.log_metrics({"other": 7.0}, step=29)
    assert read_losses(tmp_path) == {10: 3.0, 20: 2.5}
