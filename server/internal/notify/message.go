// Package notify words notifications, and posts them to webhooks.
package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// Event is what a notification tells of.
type Event string

// The events.
const (
	ApplyFailed      Event = "apply_failed"
	ApplyInterrupted Event = "apply_interrupted"
	Drift            Event = "drift"
)

// Format is the shape of a request's body.
type Format string

// The formats.
const (
	Slack Format = "slack"
	JSON  Format = "json"
)

// Message is the body in the JSON format. Its text is masked.
type Message struct {
	// ID is the same in each attempt, since one can arrive twice.
	ID    string    `json:"id"`
	Event Event     `json:"event"`
	At    time.Time `json:"at"`
	Repo  string    `json:"repo"`
	// URL is a page of Sluice's.
	URL     string  `json:"url"`
	Stacks  []Stack `json:"stacks"`
	Pull    int     `json:"pull,omitempty"`
	PullURL string  `json:"pull_url,omitempty"`
	User    string  `json:"user,omitempty"`
	Error   string  `json:"error,omitempty"`
}

// Stack has Counts if it has drifted.
type Stack struct {
	Name   string        `json:"name"`
	Counts *stack.Counts `json:"counts,omitempty"`
}

// Body returns what is posted.
func (m Message) Body(format Format) string {
	// Neither holds a value that can fail to encode.
	body, _ := json.Marshal(m)
	if format != JSON {
		body, _ = json.Marshal(struct {
			Text string `json:"text"`
		}{m.text()})
	}
	return string(body)
}

func (m Message) text() string {
	const named = 20
	var names []string
	for _, s := range m.Stacks[:min(len(m.Stacks), named)] {
		names = append(names, code(s.Name))
	}
	stacks := strings.Join(names, ", ")
	if more := len(m.Stacks) - named; more > 0 {
		stacks += fmt.Sprintf(" and %d more", more)
	}
	pull := code(fmt.Sprintf("%s#%d", m.Repo, m.Pull))
	var text string
	switch m.Event {
	case Drift:
		text = fmt.Sprintf("New drift in %s: %s.", code(m.Repo), stacks)
	case ApplyInterrupted:
		text = fmt.Sprintf("The apply of %s in %s was interrupted. Comment `recover` there.", stacks, pull)
	case ApplyFailed:
		text = fmt.Sprintf("The apply of %s in %s failed.", stacks, pull)
	}
	if m.Error != "" {
		text += "\n" + code(m.Error)
	}
	return text + "\n" + markup.Replace(m.URL)
}

var (
	markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Slack links bare addresses, and its look-alikes take a bare @channel for a mention.
	inert = strings.NewReplacer("`", "'", "\n", " ", "\r", " ", "@", "@\u200b", "://", ":\u200b//", "www.", "www\u200b.")
)

func code(foreign string) string { return "`" + markup.Replace(inert.Replace(foreign)) + "`" }
