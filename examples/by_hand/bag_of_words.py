"""手写文本分类：多项式朴素贝叶斯（词袋模型）。讲解见 docs/zh/by-hand.md。

运行：python examples/by_hand/bag_of_words.py
"""

import math
from collections import Counter

from naive_bayes import read


class BagOfWords:
    """每篇文本是一个词的列表。alpha 是平滑系数，必须大于 0。"""

    def __init__(self, alpha=1):
        self.alpha = alpha

    def fit(self, texts, y):
        self.sizes = Counter(y)
        self.counts = {c: Counter() for c in sorted(self.sizes)}  # 每个词在各类别中的出现次数
        for words, c in zip(texts, y, strict=True):
            self.counts[c].update(words)
        self.vocabulary = {word for words in texts for word in words}
        return self

    def log_joint(self, words, c):
        a, counts = self.alpha, self.counts[c]
        score = math.log((self.sizes[c] + a) / (self.sizes.total() + len(self.sizes) * a))
        # 分母是该类的总词数，不是文本数；平滑项是词表的大小。
        denominator = counts.total() + len(self.vocabulary) * a
        for word in words:  # 一个词出现几次，就乘几次
            if word in self.vocabulary:  # 词表之外的词不参与计算
                score += math.log((counts[word] + a) / denominator)
        return score

    def posterior(self, words):
        scores = {c: self.log_joint(words, c) for c in self.counts}
        joint = {c: math.exp(score - max(scores.values())) for c, score in scores.items()}
        return {c: value / sum(joint.values()) for c, value in joint.items()}


def main():
    X, y = read("reviews.csv", "标签")
    model = BagOfWords().fit([text.split() for (text,) in X], y)
    for text in ("味道 不错 ， 很 满意", "送餐 太 慢 了", "一点 也 不 难吃"):
        print(f"P(好评 | {text}) = {model.posterior(text.split())['好评']:.4f}")


if __name__ == "__main__":
    main()
