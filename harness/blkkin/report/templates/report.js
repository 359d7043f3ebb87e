function openWaterfall(id) {
  const waterfall = document.getElementById(id);
  if (waterfall instanceof HTMLDetailsElement) {
    waterfall.open = true;
    waterfall.scrollIntoView();
  }
}

addEventListener("hashchange", () => openWaterfall(location.hash.slice(1)));
openWaterfall(location.hash.slice(1));

for (const chart of document.querySelectorAll(".chart")) {
  const spec = JSON.parse(chart.firstElementChild.textContent);
  const { view } = await vegaEmbed(chart, spec, { actions: false, renderer: "svg" });
  view.addEventListener("click", (_, item) => {
    if (item?.datum?.trace) {
      location.hash = `trace-${item.datum.trace}`;
      openWaterfall(`trace-${item.datum.trace}`);
    }
  });
}
document.body.dataset.drawn = "true";
