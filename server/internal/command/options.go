package command

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/suggest"
)

// parseOptions reads what follows the verb.
func parseOptions(verb Verb, text string) (Command, error) {
	words, err := splitWords(unmark(text))
	if err != nil {
		return Command{}, err
	}
	asTyped := slices.Clone(words)
	if err := endSentence(words); err != nil {
		return Command{}, err
	}
	cmd := Command{Verb: verb}
	var operands []string
	for args := arguments(words); len(args) > 0; {
		next := args.take()
		o, isOption := readOption(next.text)
		switch {
		case asksForHelp(next.text):
			return Command{Verb: Help}, nil
		case isOption:
			err = cmd.setOption(o, &args)
		case !isSeparator(next.text) && verb == Import:
			// An ID keeps its last dot, as the name of a DNS record has one.
			operands = append(operands, asTyped[len(words)-len(args)-1].text)
		case !isSeparator(next.text) && verb == StateRm:
			operands = append(operands, next.text)
		case !isSeparator(next.text):
			err = strayWord(verb, next.text, len(words) == 1)
		case verb != Plan && verb != Import:
			err = hint("Only `plan` takes Terraform flags after `--`. Leave them out of %s.", echo(string(verb)))
		default:
			err = readTerraformFlags(&cmd.Flags, &args)
		}
		if err != nil {
			return Command{}, err
		}
	}
	if verb.EditsState() {
		if cmd.Edit, err = readEdit(verb, operands, cmd.Flags); err != nil {
			return Command{}, err
		}
	}
	if err := checkTogether(cmd.Flags); err != nil {
		return Command{}, err
	}
	return cmd, nil
}

var (
	fullStop   = regexp.MustCompile(`[^.=\\]\.$`)
	assignment = regexp.MustCompile(`(?i)^(?:[` + dashes + `]+var=|[^` + dashes + `]).*=`)
)

// endSentence drops a full stop after the last word, and refuses a question.
// A variable's value is left as it was typed.
func endSentence(words []word) error {
	if len(words) == 0 {
		return nil
	}
	last := &words[len(words)-1]
	switch {
	case assignment.MatchString(last.typed):
	case strings.HasSuffix(last.typed, "?"):
		return hint("This reads as a question. Leave out the question mark, or quote it if it is part of a glob.")
	case fullStop.MatchString(last.typed):
		last.text, last.typed = strings.TrimSuffix(last.text, "."), strings.TrimSuffix(last.typed, ".")
	}
	return nil
}

const jobsOption = "jobs"

func (c *Command) setOption(o option, args *arguments) error {
	switch o.name {
	case "p", "project":
		name, err := args.valueOf(o)
		c.Selector.Names = append(c.Selector.Names, name)
		return err
	case "d", "dir":
		if err := setOnce(&c.Selector.Dir, o, args); err != nil {
			return err
		}
		c.Selector.Dir = path.Clean(c.Selector.Dir)
		if dir := c.Selector.Dir; path.IsAbs(dir) || dir == ".." || strings.HasPrefix(dir, "../") {
			return hint("%s is outside the repository. Give %s a path from the repository's root.", echo(dir), o.echo())
		}
		return nil
	case "as-is":
		if c.AsIs = true; c.Verb != Recover || o.hasValue {
			return hint("Only `recover` takes `--as-is`, and with no value.")
		}
		return nil
	case "w", "workspace":
		return setOnce(&c.Selector.Workspace, o, args)
	case "policy-set", "clear-policy-approval":
		return c.setWaiverOption(o, args)
	case "verbose": // Of Atlantis. Every run has its full log anyway.
		if !o.hasValue {
			return nil
		}
		_, err := args.switchOf(o)
		return err
	case "auto-merge-disabled", "auto-merge-method":
		return hint("%s is an option of Atlantis that Sluice lacks. Leave it out; a comment cannot change how a pull request is merged.", echo("--"+o.name))
	}

	switch {
	case o.name != jobsOption && !slices.Contains(terraformFlags, o.name):
		return unknownOption(c.Verb, o)
	case c.Verb == Import && (o.name == "var" || o.name == "var-file"):
		return hint("%s is a Terraform flag. Put `--` before it, after the address and the ID.", o.echo())
	case c.Verb != Plan:
		return hint("Only `plan` takes %s. Plan with it first; `apply` then applies that plan as it was shown.", o.echo())
	case o.name == jobsOption:
		var err error
		c.Flags.Jobs, err = args.switchOf(o)
		return err
	case o.name != "destroy":
		return hint("%s is a Terraform flag. Put `--` before the Terraform flags, and after any `-p`, `-d` or `-w`.", o.echo())
	}
	return setTerraformFlag(&c.Flags, o, args)
}

func (c *Command) setWaiverOption(o option, args *arguments) (err error) {
	switch {
	case c.Verb != ApprovePolicies:
		return hint("Only `approve_policies` takes %s. Leave it out.", echo("--"+o.name))
	case o.name != "policy-set":
		c.TakeBack, err = args.switchOf(o)
	case c.PolicySet != "":
		return hint("`--policy-set` can be given only once. Send a comment for each set, or leave it out to cover all.")
	default:
		c.PolicySet, err = args.valueOf(o)
	}
	return err
}

func setOnce(field *string, o option, args *arguments) (err error) {
	if *field != "" {
		return hint("%s can be given only once. To pick several stacks, repeat `-p NAME`.", o.echo())
	}
	*field, err = args.valueOf(o)
	return err
}

const selectorOptions = "`-p NAME`, `-d DIR` and `-w WORKSPACE`"

func unknownOption(verb Verb, o option) error {
	// People also write --run-jobs and --with-jobs.
	typed := strings.TrimPrefix(strings.TrimPrefix(o.name, "run-"), "with-")
	if near := suggest.Near(typed, []string{"project", "workspace", "destroy", jobsOption}, 1); len(near) > 0 {
		return hint("%s has no option %s. Did you mean %s?", echo(string(verb)), o.echo(), echo("--"+near[0]))
	}
	return hint("%s has no option %s. Pick stacks with "+selectorOptions+".", echo(string(verb)), o.echo())
}

func strayWord(verb Verb, text string, alone bool) error {
	switch {
	case !plainWord.MatchString(text) || strings.Contains(text, "="):
		// Not repeated, since it may be a variable with its value.
		return hint("Only options can follow %s on its line. Pick stacks with "+selectorOptions+".", echo(string(verb)))
	case verb == Plan && strings.EqualFold(text, jobsOption):
		return hint("%s is not an option. Write `--jobs` to run one-shot jobs, or put `-p` before a stack's name.", echo(text))
	case alone:
		return hint("%s is not an option. If it is a stack's name, %s.", echo(text), retype(verb, "-p "+quoteWord(text)))
	}
	return hint("%s is not an option. Put `-p` before each stack's name, and nothing else on the command's line.", echo(text))
}
