package web

import (
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/internal/api"
)

// helpers are the templates' functions. templates/parts.html has the shared templates.
func (s *site) helpers() template.FuncMap {
	return template.FuncMap{
		"link":     s.link,
		"asset":    s.asset,
		"runLink":  func(id string) string { return s.link("/runs/" + url.PathEscape(id)) },
		"external": external,
		"prose":    prose,
		"ago":      ago,
		"duration": duration,
		"took":     took,
		"badge":    badge,
		"short":    func(commit string) string { return commit[:min(len(commit), 7)] },
		"repoName": repoName,
		"number":   func(n int) string { return humanize.Comma(int64(n)) },
		"count":    count,
		"join":     strings.Join,
	}
}

// link leads to a path of the server. Its query is pairs of name and value, less the empty ones.
func (s *site) link(path string, query ...string) string {
	values := url.Values{}
	for i := 1; i < len(query); i += 2 {
		if query[i] != "" {
			values.Set(query[i-1], query[i])
		}
	}
	if len(values) == 0 {
		return s.Prefix + path
	}
	return s.Prefix + path + "?" + values.Encode()
}

func (s *site) asset(name string) (string, error) {
	hashed, found := s.assets.hashed[name]
	if !found {
		return "", fmt.Errorf("there is no asset %s", name)
	}
	return s.link("/assets/" + hashed), nil
}

// external gives a forge's address if it is fit for a link, and otherwise nothing.
func external(address string) string {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return address
}

// prose shows the text between backticks as code.
func prose(sentence string) template.HTML {
	var html strings.Builder
	parts := strings.Split(sentence, "`")
	for i, part := range parts {
		switch part = template.HTMLEscapeString(part); {
		case i%2 == 0:
			html.WriteString(part)
		case i == len(parts)-1:
			html.WriteString("`" + part)
		default:
			html.WriteString("<code>" + part + "</code>")
		}
	}
	return template.HTML(html.String())
}

func ago(t time.Time) template.HTML {
	if t.IsZero() {
		return ""
	}
	relative := "just now"
	if time.Since(t) >= time.Minute {
		relative = humanize.Time(t)
	}
	t = t.UTC()
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s UTC">%s</time>`, t.Format(time.RFC3339), t.Format(time.DateTime), relative))
}

func duration(d time.Duration) string {
	switch seconds := int(d.Round(time.Second).Seconds()); {
	case seconds < 10:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case seconds < 60:
		return fmt.Sprintf("%d s", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%d min %d s", seconds/60, seconds%60)
	default:
		return fmt.Sprintf("%d h %d min", seconds/3600, seconds/60%60)
	}
}

// took is how long a run has run, so far.
func took(run api.RunSummary) string {
	switch {
	case run.Started.IsZero():
		return ""
	case run.Ended.IsZero():
		return duration(time.Since(run.Started))
	}
	return duration(run.Ended.Sub(run.Started))
}

// badge shows a state in words, with a colour and a sign for its kind.
func badge(state string) template.HTML {
	words, tone := strings.ReplaceAll(state, "-", " "), "idle"
	switch words {
	case "succeeded", "applied", "no changes", "done", "merged", "finished", "clean":
		tone = "good"
	case "failed", "plan failed", "apply failed", "interrupted", "refused":
		tone = "bad"
	case "running", "planning", "applying":
		tone = "busy"
	case "planned", "open":
		tone = "ready"
	case "queued", "waiting":
		tone = "wait"
	case "long lock", "merged unapplied", "unknown", "in flight", "drifted":
		tone = "warn"
	}
	return template.HTML(`<span class="badge ` + tone + `">` + template.HTMLEscapeString(words) + `</span>`)
}

// repoName leaves out the host.
func repoName(repo string) string {
	_, name, _ := strings.Cut(repo, "/")
	return name
}

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}
