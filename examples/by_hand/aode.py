"""手写 AODE，依据周志华《机器学习》7.4 节。讲解见 docs/zh/watermelon.md。

运行：python examples/by_hand/aode.py
"""

from naive_bayes import NaiveBayes, read


def aode(X, y, x, least=1):
    """样本 x 的后验概率。取值在训练集中至少出现 least 次（书中的 m′）的属性才作超父。"""
    classes = sorted(set(y))
    kinds = [len(set(column)) for column in zip(*X, strict=True)]
    parents = [i for i in range(len(x)) if sum(row[i] == x[i] for row in X) >= least]
    if not parents:  # 没有属性够格时，退回朴素贝叶斯
        return NaiveBayes().fit(X, y).posterior(x)

    scores = dict.fromkeys(classes, 0.0)
    for c in classes:
        for i in parents:
            rows = [row for row, label in zip(X, y, strict=True) if label == c and row[i] == x[i]]
            # P(c, x_i)：类别与超父的取值共有“类别数 × 取值种数”种组合，整体平滑一次。
            joint = (len(rows) + 1) / (len(X) + len(classes) * kinds[i])
            for j in range(len(x)):
                if j != i:  # P(x_i | c, x_i) = 1，不必估计
                    joint *= (sum(row[j] == x[j] for row in rows) + 1) / (len(rows) + kinds[j])
            scores[c] += joint  # 相加的是联合概率，最后才归一化
    return {c: score / sum(scores.values()) for c, score in scores.items()}


def main():
    X, y = read("watermelon.csv", "好瓜")
    X = [x[:6] for x in X]  # 只用 6 个离散属性
    for least in (1, 8, 10, 30):
        print(f"m′ = {least:>2}：P(好瓜 | 测 1) = {aode(X, y, X[0], least)['是']:.4f}")


if __name__ == "__main__":
    main()
