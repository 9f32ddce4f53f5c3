package web

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
)

const rowsPerPage = 100

// pager leads to the pages before and after. An address is empty at the list's end.
type pager struct {
	Back, BackLabel, On, OnLabel string
	Place                        string
}

type paged[T any] struct {
	Items []T
	// Total is unknown, and zero, for history.
	Total int
	Pager pager
}

// sameWith leads to the page that was asked for, with one parameter changed.
func (s *site) sameWith(c echo.Context, name, value string) string {
	var query []string
	for other := range c.QueryParams() {
		if other != name {
			query = append(query, other, c.QueryParam(other))
		}
	}
	return s.link(c.Request().URL.EscapedPath(), append(query, name, value)...)
}

// history pages by cursor, so new entries do not shift the older pages.
func history[T any](s *site, c echo.Context, page api.Page[T]) paged[T] {
	p := pager{BackLabel: "Newest", OnLabel: "Older"}
	if c.QueryParam("before") != "" {
		p.Back = s.sameWith(c, "before", "")
	}
	if page.Next != "" {
		p.On = s.sameWith(c, "before", page.Next)
	}
	return paged[T]{Items: page.Items, Pager: p}
}

// slice gives the page that the parameter "page" names, or the nearest, since lists shrink.
func slice[T any](s *site, c echo.Context, all []T) paged[T] {
	number, _ := strconv.Atoi(c.QueryParam("page"))
	number = max(1, min(number, (len(all)+rowsPerPage-1)/rowsPerPage))
	from, to := (number-1)*rowsPerPage, min(number*rowsPerPage, len(all))
	p := pager{BackLabel: "Previous", OnLabel: "Next", Place: fmt.Sprintf("%d to %d of %s", from+1, to, humanize.Comma(int64(len(all))))}
	if from > 0 {
		p.Back = s.sameWith(c, "page", strconv.Itoa(number-1))
	}
	if to < len(all) {
		p.On = s.sameWith(c, "page", strconv.Itoa(number+1))
	}
	return paged[T]{Items: all[from:to], Total: len(all), Pager: p}
}

// excerpt is the start of a list.
type excerpt[T any] struct {
	Items       []T
	Total, More int
}

func firstOf[T any](all []T, limit int) excerpt[T] {
	shown := min(len(all), limit)
	return excerpt[T]{Items: all[:shown], Total: len(all), More: len(all) - shown}
}
