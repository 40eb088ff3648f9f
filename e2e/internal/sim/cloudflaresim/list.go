package cloudflaresim

import (
	"net/url"
	"strconv"
)

// A filter reports whether an item matches the value of one query parameter.
type filter[T any] func(item T, value string) bool

// listing is how one kind of object is filtered and paged.
type listing[T any] struct {
	defaultPageSize int
	// maxPageSize is applied silently, so a client must read result_info.
	maxPageSize int
	filters     map[string]filter[T]
}

type page struct {
	items any
	info  pageInfo
}

type pageInfo struct {
	Page       int `json:"page"`
	PerPage    int `json:"per_page"`
	Count      int `json:"count"`
	TotalCount int `json:"total_count"`
	TotalPages int `json:"total_pages"`
}

// list returns the page of items that the query asks for.
func (l listing[T]) list(items []T, query url.Values) (page, error) {
	number, err := positiveParameter(query, "page", 1)
	if err != nil {
		return page{}, err
	}
	size, err := positiveParameter(query, "per_page", l.defaultPageSize)
	if err != nil {
		return page{}, err
	}
	size = min(size, l.maxPageSize)
	matching, err := l.matching(items, query)
	if err != nil {
		return page{}, err
	}

	total := len(matching)
	pages := (total + size - 1) / size
	shown := []T{}
	if number <= pages {
		shown = matching[(number-1)*size : min(number*size, total)]
	}
	return page{shown, pageInfo{Page: number, PerPage: size, Count: len(shown), TotalCount: total, TotalPages: pages}}, nil
}

func (l listing[T]) matching(items []T, query url.Values) ([]T, error) {
	var conditions []func(T) bool
	for name, values := range query {
		if name == "page" || name == "per_page" || name == "match" {
			continue
		}
		matches, known := l.filters[name]
		if !known {
			return nil, badRequest(codeBadValue, "the simulator has no parameter %q here", name)
		}
		for _, value := range values {
			conditions = append(conditions, func(item T) bool { return matches(item, value) })
		}
	}
	needed := len(conditions)
	if query.Get("match") == "any" {
		needed = min(needed, 1)
	}

	var matching []T
	for _, item := range items {
		met := 0
		for _, condition := range conditions {
			if condition(item) {
				met++
			}
		}
		if met >= needed {
			matching = append(matching, item)
		}
	}
	return matching, nil
}

func positiveParameter(query url.Values, name string, fallback int) (int, error) {
	if !query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.Atoi(query.Get(name))
	if err != nil || n < 1 {
		return 0, badRequest(codeBadValue, "%s must be a positive number, not %q", name, query.Get(name))
	}
	return n, nil
}
