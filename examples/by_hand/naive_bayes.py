"""手写朴素贝叶斯：离散属性、平滑、高斯分布和对数。讲解见 docs/zh/by-hand.md。

运行：python examples/by_hand/naive_bayes.py
"""

import random
from collections import Counter
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parent.parent


class NaiveBayes:
    """alpha 是平滑系数：0 为极大似然估计，1 为拉普拉斯平滑。continuous 是连续属性的下标。"""

    def __init__(self, alpha=1, continuous=()):
        self.alpha, self.continuous = alpha, continuous

    def fit(self, X, y):
        """训练就是计数，以及求均值和方差。"""
        self.sizes = Counter(y)  # 各类别的样本数 N_c
        self.classes = sorted(self.sizes)
        self.kinds = [len(set(column)) for column in zip(*X, strict=True)]  # 取值种数 S_j
        self.counts, self.normals = {}, {}
        for c in self.classes:
            rows = [x for x, label in zip(X, y, strict=True) if label == c]
            for j, column in enumerate(zip(*rows, strict=True)):
                if j in self.continuous:
                    numbers = np.array(column, dtype=float)
                    # 方差除以 n - 1。某类的取值全都相同时方差为 0，不能作分母，所以设一个下限。
                    self.normals[c, j] = numbers.mean(), max(numbers.var(ddof=1), 1e-9)
                else:
                    self.counts[c, j] = Counter(column)
        return self

    def log_frequency(self, count, total, kinds):
        """平滑后的频率的对数。先验概率和条件概率用的是同一个公式。"""
        frequency = (count + self.alpha) / (total + kinds * self.alpha)
        return np.log(frequency) if frequency > 0 else -np.inf

    def log_joint(self, x, c):
        """ln P(c) + Σ ln P(x_j | c)。用对数相加代替连乘，就不会下溢。"""
        score = self.log_frequency(self.sizes[c], self.sizes.total(), len(self.classes))
        for j, value in enumerate(x):
            if j in self.continuous:
                mean, variance = self.normals[c, j]
                score -= (np.log(2 * np.pi * variance) + (float(value) - mean) ** 2 / variance) / 2
            else:  # 训练集中没有的取值，计数为 0
                score += self.log_frequency(self.counts[c, j][value], self.sizes[c], self.kinds[j])
        return score

    def posterior(self, x):
        """各类别的后验概率，以标签为键。"""
        scores = np.array([self.log_joint(x, c) for c in self.classes])
        if scores.max() == -np.inf:  # 乘积全是 0，只能按先验概率判定
            scores = np.array([self.log_joint([], c) for c in self.classes])
        joint = np.exp(scores - scores.max())  # 先减去最大值，比例不变
        return dict(zip(self.classes, (joint / joint.sum()).tolist(), strict=True))

    def predict(self, x):
        posterior = self.posterior(x)
        return max(posterior, key=posterior.get)


def read(name, target, separator=","):
    """读入带表头的表格，返回样本 X 和标签 y。"""
    header, *X = (line.split(separator) for line in (DATA / name).read_text("utf-8").splitlines())
    y = [x.pop(header.index(target)) for x in X]
    return X, y


def split(y, fraction, seed):
    """分层划分：每个类别各自打乱，再按比例切开。返回训练集和测试集的下标。"""
    generator, train = random.Random(seed), []
    for c in sorted(set(y)):
        members = [i for i, label in enumerate(y) if label == c]
        generator.shuffle(members)
        train += members[: round(fraction * len(members))]
    return train, sorted(set(range(len(y))) - set(train))


def main():
    model = NaiveBayes(alpha=0).fit(*read("buys_computer_zh.txt", "购买电脑", " "))
    customer = ["<=30", "中", "是", "中"]
    for c in ("是", "否"):
        print(f"P({c}) P(x | {c}) = {np.exp(model.log_joint(customer, c)):.6f}")
    print("是否购买电脑：" + model.predict(customer))

    X, y = read("wine.csv", "class")
    train, test = split(y, 0.3, seed=0)
    print(f"\n葡萄酒：训练样本 {len(train)} 个，测试样本 {len(test)} 个")
    models = {
        "极大似然估计": NaiveBayes(alpha=0),
        "拉普拉斯平滑": NaiveBayes(alpha=1),
        "高斯分布": NaiveBayes(continuous=range(13)),
    }
    for name, model in models.items():
        model.fit([X[i] for i in train], [y[i] for i in train])
        print(f"{name}的准确率：{np.mean([model.predict(X[i]) == y[i] for i in test]):.1%}")

    print("\n测试结果（每 12 个列出一个）\n行号", "真实类别", *models, sep="  ")
    for i in test[::12]:
        answers = "".join(f"{model.predict(X[i]):^14}" for model in models.values())
        print(f"{i + 1:>4}  {y[i]:^8} {answers}".rstrip())


if __name__ == "__main__":
    main()
