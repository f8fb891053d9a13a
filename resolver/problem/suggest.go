package problem

import "strings"

// Nearest returns the choice that word most likely misspells, if any is close enough.
func Nearest(word string, choices []string) (string, bool) {
	word = strings.ToLower(word)
	best, bestDistance := "", max(1, min(3, len(word)/3))+1
	if len(word) > 100 {
		return "", false
	}
	for _, choice := range choices {
		// Of two that are as near, the one that word begins wins: "cudn" is cudnn, not cuda.
		d := editDistance(word, strings.ToLower(choice))
		winsTie := d == bestDistance && best != "" && strings.HasPrefix(choice, word)
		if d < bestDistance || winsTie {
			best, bestDistance = choice, d
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			if i == 0 || j == 0 {
				cost[i][j] = i + j
				continue
			}
			change := cost[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			cost[i][j] = min(change, cost[i-1][j]+1, cost[i][j-1]+1)
			if min(i, j) > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				cost[i][j] = min(cost[i][j], cost[i-2][j-2]+1)
			}
		}
	}
	return cost[len(a)][len(b)]
}
