package yamlfile

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

type options struct{ strict, loose bool }

// with adds the options of a field's tag.
func (o options) with(field reflect.StructField) options {
	flags := strings.Split(field.Tag.Get("yaml"), ",")[1:]
	return options{o.strict || slices.Contains(flags, "strict"), o.loose || slices.Contains(flags, "loose")}
}

// Key returns the key that fills field, or "" if there is none.
func Key(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	if key == "-" || !field.IsExported() {
		return ""
	}
	return key
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (f *File) decode(n *node, v reflect.Value, path Path, o options) error {
	if n.kind == null {
		return nil
	}
	want := func(what string) error {
		return f.errorf(f.line(path), "%s: found %s: write %s", path, n.describe(), what)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return f.decode(n, v.Elem(), path, o)
	case reflect.String:
		if n.kind != scalar && !o.loose {
			return want("one value, in quotes if it holds a colon or brackets")
		}
		v.SetString(n.prose())
	case reflect.Bool:
		b, ok := booleans[strings.ToLower(n.text)]
		if !ok {
			return want("true or false")
		}
		v.SetBool(b)
	case reflect.Float64:
		x, ok := number(n.text)
		if !ok {
			return want("a plain number, such as 30 or 2.5")
		}
		v.SetFloat(x)
	case reflect.Int, reflect.Int64:
		x, ok := number(n.text)
		if !ok || x != math.Trunc(x) || math.Abs(x) > 1<<53 || v.OverflowInt(int64(x)) {
			return want("a whole number, such as 3")
		}
		v.SetInt(int64(x))
	case reflect.Slice:
		switch {
		case n.kind == list:
			return f.decodeList(n.items, v, path, o)
		case f.skipBlank(n, path):
		case o.loose && v.Type().Elem().Kind() == reflect.String:
			return f.decodeList([]*node{n}, v, path, o)
		default:
			return want("a list, as [a, b] or one \"- item\" a line")
		}
	case reflect.Map:
		if n.kind == mapping {
			return f.decodeMap(n, v, path, o)
		} else if !f.skipBlank(n, path) {
			return want("\"name: value\" lines, indented below it")
		}
	case reflect.Struct:
		if n.kind == mapping {
			return f.decodeStruct(n, v, path, o)
		} else if !n.empty() {
			return want("\"key: value\" lines, with the keys " + strings.Join(keysOf(v.Type()), ", "))
		}
	default:
		panic("yamlfile: cannot fill a field of type " + v.Type().String())
	}
	return nil
}

// skipBlank reports whether n is one of the ways to write "none" that Python
// takes for an empty list or mapping.
func (f *File) skipBlank(n *node, path Path) bool {
	if b, ok := booleans[strings.ToLower(n.text)]; ok && !b || n.text == "0" {
		f.Warn(path, n.describe()+" is ignored here: remove the key")
		return true
	}
	return n.empty()
}

func number(s string) (float64, bool) {
	s = strings.ReplaceAll(s, "_", "")
	if i, err := strconv.ParseInt(s, 0, 64); err == nil {
		return float64(i), true
	}
	x, err := strconv.ParseFloat(s, 64)
	return x, err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

func (f *File) decodeList(items []*node, v reflect.Value, path Path, o options) error {
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := f.decode(item, v.Index(i), path.To(i), o); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) decodeMap(n *node, v reflect.Value, path Path, o options) error {
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range n.pairs {
		elem := reflect.New(v.Type().Elem()).Elem()
		if err := f.decodePair(p, elem, path.To(p.key), o); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(p.key).Convert(v.Type().Key()), elem)
	}
	return nil
}

func (f *File) decodeStruct(n *node, v reflect.Value, path Path, o options) error {
	fields := reflect.VisibleFields(v.Type())
	for _, p := range n.pairs {
		at := path.To(p.key)
		i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return Key(field) == p.key })
		if i >= 0 && p.key != "" {
			if err := f.decodePair(p, v.FieldByIndex(fields[i].Index), at, o.with(fields[i])); err != nil {
				return err
			}
		} else if why, ok := f.retired[at.String()]; ok {
			f.warnf(p.line, "%s has no effect: %s", at, why)
		} else if o.strict || f.inVital(at) {
			return f.errorf(p.line, "unknown key %s: %s", at, suggest(p.key, keysOf(v.Type())))
		} else {
			f.warnf(p.line, "unknown key %s is ignored: %s", at, suggest(p.key, keysOf(v.Type())))
		}
	}
	return nil
}

func (f *File) decodePair(p pair, v reflect.Value, at Path, o options) error {
	if p.earlier > 0 && f.inVital(at) {
		return f.errorf(p.line, "%s is also set on line %d: join the two, so that neither is lost", at, p.earlier)
	}
	return f.decode(p.value, v, at, o)
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if key := Key(field); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
