#include <fmt/format.h>
#include <ramet/io/text/date_text.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/regex_text.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <vector>

namespace ramet::io {
namespace {

using enum DateField;

struct Word {
  std::string text;  ///< In lower case.
  int value = 0;
};

/// What a letter of a pattern stands for: a number, one of some words, or one of some patterns for the rest
/// of the text. Any other byte stands for itself.
struct Symbol {
  DateField field = None;
  size_t fewest_digits = 0;
  size_t most_digits = 0;
  int low = 0;
  int high = 0;
  std::vector<Word> words = {};
  std::vector<std::string_view> endings = {};
};

/// In English, German, French and Spanish.
std::vector<Word> month_names() {
  const std::vector<std::vector<std::string>> months{
      {"jan", "january", "januar", "janv", "janvier", "ene", "enero"},
      {"feb", "february", "februar", "févr", "février", "febrero"},
      {"mar", "march", "mär", "mrz", "märz", "mars", "marzo"},
      {"apr", "april", "avr", "avril", "abr", "abril"},
      {"may", "mai", "mayo"},
      {"jun", "june", "juni", "juin", "junio"},
      {"jul", "july", "juli", "juil", "juillet", "julio"},
      {"aug", "august", "août", "ago", "agosto"},
      {"sep", "sept", "september", "septembre", "septiembre"},
      {"oct", "october", "okt", "oktober", "octobre", "octubre"},
      {"nov", "november", "novembre", "noviembre"},
      {"dec", "december", "dez", "dezember", "déc", "décembre", "dic", "diciembre"}};
  std::vector<Word> words;
  for (int month = 1; const std::vector<std::string>& names : months) {
    for (const std::string& name : names) words.push_back({name, month});
    ++month;
  }
  return words;
}

std::vector<Word> weekday_names() {
  std::vector<Word> words{{""}};
  for (const std::string day :
       {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}) {
    for (const char* gap : {" ", ", "}) words.insert(words.end(), {{day + gap}, {day.substr(0, 3) + gap}});
  }
  return words;
}

using Symbols = std::array<std::optional<Symbol>, 256>;

Symbols make_symbols() {
  Symbols all;
  const auto words = [](std::vector<Word> list, DateField field = None) {
    return Symbol{.field = field, .words = std::move(list)};
  };
  all['C'] = {Century, 2, 2, 0, 99};
  all['Y'] = {Year, 2, 2, 0, 99};
  all['m'] = {Month, 1, 2, 1, 12};
  all['M'] = {Month, 2, 2, 1, 12};
  all['d'] = {Day, 1, 2, 1, 31};
  all['D'] = {Day, 2, 2, 1, 31};
  all['H'] = {Hour, 1, 2, 0, 23};
  all['N'] = {Minute, 2, 2, 0, 59};
  all['S'] = {Second, 2, 2, 0, 60};
  all['F'] = {Fraction, 1, 9, 0, 999'999'999};
  all['h'] = {ZoneHour, 2, 2, 0, 14};
  all['n'] = {ZoneMinute, 2, 2, 0, 59};
  all['b'] = words(month_names(), Month);
  all['w'] = words(weekday_names());
  all['o'] = words({{""}, {"."}, {"st"}, {"nd"}, {"rd"}, {"th"}});
  all['g'] = words({{" "}, {"-"}, {""}, {", "}, {". "}, {"/"}, {"  "}, {" de "}});
  all['t'] = words({{" "}, {"t"}, {", "}, {"  "}, {" at "}});
  all['_'] = words({{""}, {" "}, {"\u00A0"}, {"\u202F"}});
  all['p'] = words({{"am", 1}, {"pm", 2}, {"a.m.", 1}, {"p.m.", 2}}, Half);
  all['z'] = words({{"z", 1}, {"utc", 1}, {"gmt", 1}}, ZoneSign);
  all['s'] = words({{"+", 1}, {"-", 2}}, ZoneSign);
  all['1'] = {.endings = {"", "tH:N2"}};
  all['2'] = {.endings = {":S3", "4"}};
  all['3'] = {.endings = {"4", ".F4", ",F4"}};
  all['4'] = {.endings = {"5", "_p5"}};
  all['5'] = {.endings = {"", "_z", "_sh6"}};
  all['6'] = {.endings = {"", ":n", "n"}};
  all['7'] = {.endings = {"CY1", "Y1"}};
  return all;
}

const std::optional<Symbol>& symbol_of(char letter) {
  static const Symbols all = make_symbols();
  return all[static_cast<uint8_t>(letter)];
}

constexpr std::string_view kTimePattern = "H:N2";
constexpr std::string_view kPlainPatterns[] = {"CY-m-d1", "CY/m/d1", "CY.m.d1",    "CYMD1",     "CY年m月d日1",
                                               "CY-b-d1", "wdogbg7", "wbgdo, CY1", "wbgdo CY1", "CY-M",
                                               "CY/M",    "M/CY",    "bgCY",       kTimePattern};

struct Fields {
  std::array<int, static_cast<size_t>(ZoneMinute) + 1> values = {};
  std::array<uint8_t, static_cast<size_t>(ZoneMinute) + 1> lengths = {};

  int operator[](DateField field) const { return values[static_cast<size_t>(field)]; }
  int length(DateField field) const { return lengths[static_cast<size_t>(field)]; }
  bool has(DateField field) const { return length(field) > 0; }
};

bool starts_with_word(std::string_view text, std::string_view word) {
  const auto same = [](char c, char lower) { return (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) == lower; };
  return std::ranges::equal(text.substr(0, word.size()), word, same);
}

/// Sets `fields` only if all of `text` matches.
bool match(std::string_view pattern, std::string_view text, Fields& fields) {
  if (pattern.empty()) return text.empty();
  const std::optional<Symbol>& symbol = symbol_of(pattern[0]);
  const auto take = [&](size_t length, int value) {
    if (!match(pattern.substr(1), text.substr(length), fields)) return false;
    const auto field = static_cast<size_t>(symbol ? symbol->field : None);
    fields.values[field] = value;
    fields.lengths[field] = length;
    return true;
  };
  if (!symbol) return text.starts_with(pattern[0]) && take(1, 0);
  if (symbol->most_digits > 0) {
    size_t digits = 0;
    int value = 0;
    while (digits < std::min(symbol->most_digits, text.size()) && text[digits] >= '0' && text[digits] <= '9')
      value = 10 * value + (text[digits++] - '0');
    return digits >= symbol->fewest_digits && value >= symbol->low && value <= symbol->high &&
           take(digits, value);
  }
  const auto fits_word = [&](const Word& word) {
    return starts_with_word(text, word.text) && take(word.text.size(), word.value);
  };
  const auto fits_ending = [&](std::string_view ending) { return match(ending, text, fields); };
  return std::ranges::any_of(symbol->words, fits_word) || std::ranges::any_of(symbol->endings, fits_ending);
}

std::optional<DateText> read(std::string_view pattern, std::string_view text) {
  namespace chrono = std::chrono;
  Fields fields;
  if (!match(pattern, text, fields)) return std::nullopt;
  int hour = fields[Hour];
  if (fields.has(Half)) {
    if (hour < 1 || hour > 12) return std::nullopt;
    hour = hour % 12 + 12 * (fields[Half] - 1);
  }
  DateText result{.has_date = fields.has(Year),
                  .has_short_year = fields.has(Year) && !fields.has(Century),
                  .day = std::max(fields[Day], 1)};
  result.has_zone = fields.has(ZoneSign);
  result.offset = (3 - 2 * fields[ZoneSign]) * 60 * (60 * fields[ZoneHour] + fields[ZoneMinute]);
  int64_t seconds = 60 * (60 * hour + fields[Minute]) + fields[Second] - result.offset;
  if (result.has_date) {
    const int year = fields.has(Century) ? 100 * fields[Century] + fields[Year]
                                         : kFirstShortYear + (fields[Year] + 2000 - kFirstShortYear) % 100;
    const chrono::year_month_day date = chrono::year(year) / fields[Month] / result.day;
    if (!date.ok()) return std::nullopt;
    seconds += kSecondsPerDay * chrono::sys_days(date).time_since_epoch().count();
  } else {
    seconds = (seconds + kSecondsPerDay) % kSecondsPerDay;
  }
  // The fraction stays small enough for a double never to round it up to the next second.
  const double fraction = std::min(fields[Fraction] / std::pow(10, fields.length(Fraction)), 0.9999);
  result.seconds = static_cast<double>(seconds) + fraction;
  return result;
}

std::vector<DateFormat> make_formats() {
  std::vector<DateFormat> formats;
  for (const char mark : {'/', '.', '-'}) {
    const auto add = [&](std::string name, std::string shape, std::string pattern) {
      for (std::string* text : {&name, &shape, &pattern}) std::ranges::replace(*text, '/', mark);
      formats.push_back({name, shape, pattern});
    };
    add("DD/MM/YYYY", "00/00/0000", "d/m/CY1");
    add("MM/DD/YYYY", "00/00/0000", "m/d/CY1");
    add("DD/MM/YY", "00/00/00", "d/m/Y1");
    add("MM/DD/YY", "00/00/00", "m/d/Y1");
    add("YY/MM/DD", "00/00/00", "Y/m/d1");
  }
  return formats;
}

using Wanted = std::function<bool(int)>;

std::string number_regex(const Symbol& symbol, const Wanted& wanted) {
  if (symbol.field == Fraction) return fmt::format(R"(\d{{1,{}}})", symbol.most_digits);
  std::vector<std::string> choices;
  for (int tens = 0; tens <= symbol.high / 10; ++tens) {
    std::string ones;
    for (int value = std::max(10 * tens, symbol.low); value <= std::min(10 * tens + 9, symbol.high);
         ++value) {
      if (wanted(value)) ones += static_cast<char>('0' + value % 10);
    }
    if (!ones.empty())
      choices.push_back(
          fmt::format("{}{}[{}]", tens, tens == 0 && symbol.fewest_digits == 1 ? "?" : "", ones));
  }
  return regex_any_of(choices);
}

/// Nothing if no text matches.
std::optional<std::string> pattern_regex(std::string_view pattern, DateField field, const Wanted& wanted) {
  const Wanted any = [](int) { return true; };
  const bool skips_time = field != None && field < Hour;
  std::string regex;
  for (const char& letter : pattern) {
    const std::optional<Symbol>& symbol = symbol_of(letter);
    if (!symbol) {
      regex += regex_literal({&letter, 1});
      continue;
    }
    if (skips_time && letter == '1') {
      regex += "(?:[ t,].*)?";
      continue;
    }
    const bool is_asked = field != None && symbol->field == field;
    const Wanted& holds = is_asked ? wanted : any;
    std::vector<std::string> choices;
    for (const Word& word : symbol->words) {
      if (holds(word.value)) choices.push_back(regex_literal(word.text));
    }
    for (const std::string_view ending : symbol->endings) {
      if (auto choice = pattern_regex(ending, field, wanted)) choices.push_back(std::move(*choice));
    }
    const std::string piece = symbol->most_digits > 0 ? number_regex(*symbol, holds) : regex_any_of(choices);
    if (piece.empty()) return std::nullopt;
    regex += piece;
    if (is_asked || !symbol->endings.empty()) field = None;
  }
  return field == None ? std::optional(regex) : std::nullopt;
}

}  // namespace

std::span<const DateFormat> date_formats() {
  static const std::vector<DateFormat> formats = make_formats();
  return formats;
}

const DateFormat* find_date_format(std::string_view name) {
  const auto found = std::ranges::find(date_formats(), name, &DateFormat::name);
  return found == date_formats().end() ? nullptr : &*found;
}

std::optional<DateText> parse_date(std::string_view text) {
  for (const std::string_view pattern : kPlainPatterns) {
    if (std::optional<DateText> date = read(pattern, text)) return date;
  }
  return std::nullopt;
}

std::optional<DateText> parse_date(std::string_view text, const DateFormat& format) {
  return read(format.pattern, text);
}

bool is_missing_date(std::string_view text) {
  return is_missing(text) || std::ranges::count(kMissingDates, text) > 0;
}

std::string iso_date(double seconds) {
  namespace chrono = std::chrono;
  const chrono::year_month_day date(
      chrono::sys_days(chrono::days(static_cast<int64_t>(std::floor(seconds / kSecondsPerDay)))));
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()));
}

std::string date_regex(std::span<const DateFormat* const> formats, DateField field, const Wanted& wanted) {
  std::vector<std::string> choices;
  const auto add = [&](std::string_view pattern) {
    if (auto choice = pattern_regex(pattern, field, wanted)) choices.push_back(std::move(*choice));
  };
  if (field >= Hour) {
    // No date has a colon, so the first one is the hour's.
    const std::optional<std::string> time = pattern_regex(kTimePattern, field, wanted);
    return time ? "(?i:(?:[^:]*[ t])?" + *time + ')' : "";
  }
  std::ranges::for_each(kPlainPatterns, add);
  for (const DateFormat* format : formats) add(format->pattern);
  return choices.empty() ? "" : "(?i:" + regex_any_of(choices) + ')';
}

}  // namespace ramet::io
