"""手写半监督的高斯朴素贝叶斯：用 EM 算法利用无标签样本。讲解见 docs/zh/by-hand.md。

运行：python examples/by_hand/semi_supervised.py
"""

import numpy as np
from naive_bayes import read, split


def m_step(X, weights):
    """加权的极大似然估计。weights[i, c] 是样本 i 属于类别 c 的份额。"""
    sizes = weights.sum(axis=0)
    means = weights.T @ X / sizes[:, None]
    squares = np.array([weights[:, c] @ (X - mean) ** 2 for c, mean in enumerate(means)])
    # 有标签的样本很少，方差可能恰好为 0，所以设一个下限。
    return sizes / sizes.sum(), means, np.maximum(squares / sizes[:, None], 1e-9)


def log_joint(X, model):
    """ln P(c) + Σ ln p(x_j | c)，每个样本一行，每个类别一列。"""
    priors, means, variances = model
    terms = np.log(2 * np.pi * variances) + (X[:, None] - means) ** 2 / variances
    return np.log(priors) - terms.sum(axis=2) / 2


def e_step(X, model):
    """用当前的模型求后验概率，作为各样本的“软标签”。"""
    scores = log_joint(X, model)
    joint = np.exp(scores - scores.max(axis=1, keepdims=True))
    return joint / joint.sum(axis=1, keepdims=True)


def fit(labelled, y, unlabelled, rounds=20):
    """y 是 0、1、2 等类别下标。rounds=0 时只用有标签的样本。"""
    known = np.eye(y.max() + 1)[y]  # 已知的标签始终不变
    model = m_step(labelled, known)
    for _ in range(rounds):
        guessed = e_step(unlabelled, model)
        model = m_step(np.vstack([labelled, unlabelled]), np.vstack([known, guessed]))
    return model


def main():
    X, labels = read("wine.csv", "class")
    X, y = np.array(X, dtype=float), np.array(labels, dtype=int) - 1
    for name, rounds in (("只用有标签的样本", 0), ("加上无标签的样本", 20)):
        accuracies = []
        for seed in range(50):
            # 一半样本留作测试；另一半中只有约 15% 带标签。
            train, test = (np.array(part) for part in split(labels, 0.5, seed))
            seen, hidden = (train[part] for part in split(y[train].tolist(), 0.15, seed))
            model = fit(X[seen], y[seen], X[hidden], rounds)
            accuracies.append(np.mean(log_joint(X[test], model).argmax(axis=1) == y[test]))
        print(f"{name}：平均准确率 {np.mean(accuracies):.1%}")


if __name__ == "__main__":
    main()
