from tallybayes.ranking import Calibration, Ranking, RankingTally  # noqa: F401  # FORWARD
